// From what a person typed to what a request holds.

const DECIMAL = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

// Gives { value }, or { fault } with what to do about it.
export function readValue(feature, typed) {
  const text = typed.trim();
  if (feature.type === "text") return { value: text.normalize() }; // The form in which the service counts characters.
  if (feature.type === "sparse") return readSparse(feature, text);
  if (text === "" && feature.nullable) return { value: null };
  if (feature.type === "number") return readNumber(feature, text);
  if (feature.type === "boolean") return ["true", "false"].includes(text) ? { value: text === "true" } : { fault: "Choose true or false." };
  return text ? { value: text } : { fault: "Choose a value." };
}

function readNumber({ typical, nullable }, text) {
  const value = numberIn(text);
  return Number.isFinite(value) ? { value } : { fault: `Enter a number, such as ${typical}${nullable ? ", or leave it empty" : ""}.` };
}

// A Japanese keyboard types wide digits, and a document may have a true minus sign.
function numberIn(text) {
  const plain = text.replace(/[\uff01-\uff5e]/g, (wide) => wide.normalize("NFKC")).replace("\u2212", "-");
  return DECIMAL.test(plain) ? Number(plain) : NaN;
}

// A line of a LIBSVM file, with or without its label, or the object that a request holds.
function readSparse({ first_index: first, last_index: last }, text) {
  const pairs = text.replace(/#.*/, "").replace(/["{}]/g, "").replace(/\s*:\s*/g, ":").split(/,\s+|,(?=\d+:)|\s+/).filter(Boolean);
  if (pairs.length > 1 && Number.isFinite(numberIn(pairs[0]))) pairs.shift();
  const value = {};
  for (const pair of pairs) {
    const [, digits, number = ""] = pair.match(/^(\d+):(.*)$/) ?? [];
    const index = Number(digits);
    if (!Number.isFinite(numberIn(number))) return { fault: `Write each value as index:number, such as ${first}:0.5.` };
    if (index < first || index > last) return { fault: `There is no index ${digits}. They run from ${first} to ${last}.` };
    if (index in value) return { fault: `Index ${index} is given twice.` };
    value[index] = numberIn(number);
  }
  return { value };
}
