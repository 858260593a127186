// Numbers as people read them.

export const rounded = (value) => String(Number(value.toPrecision(4)));

export const percent = (share) => `${(100 * share).toFixed(1)}%`;

// No answer is certain, so a chance is never rounded to all or nothing.
export const chance = (share) => (share >= 0.9995 ? ">99.9%" : share < 0.0005 ? "<0.1%" : percent(share));

// With as many digits as tell a hundredth of the span apart.
export function within(value, span) {
  const step = 10 ** Math.floor(Math.log10(span) - 2);
  return String(Number((Math.round(value / step) * step).toPrecision(15)));
}
