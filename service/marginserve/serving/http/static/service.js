// Calls to the service, and their failures in a person's words.

const PATIENCE_SECONDS = 10;
const UNREACHABLE = "The service cannot be reached. The page will keep trying.";
const TOO_SLOW = `The service did not answer within ${PATIENCE_SECONDS} seconds. The page will keep trying.`;
const OVERLOADED = "The service is too busy to answer just now. The page will try again shortly.";
const SENTENCES = {
  invalid_input: "The model cannot score this row. A value may be far too large.",
  not_found: UNREACHABLE,
  unauthorized: "The service did not accept the API key.",
  model_not_found: "The service no longer has this version.",
  too_large: "This row is larger than the service takes.",
  unavailable: OVERLOADED,
};
const PASSING = [401, 404, 429, 502, 503, 504];

let apiKey = ""; // Held in memory only.
let restUntil = 0;

export const useKey = (key) => { apiKey = key; };
export const hasKey = () => apiKey !== "";

// Whether the service has asked, with Retry-After, to be left alone for now.
export const isResting = () => Date.now() < restUntil;

// Replies can overtake each other, so each caller has one call open at most. A call that is replaced never returns.
export class Caller {
  #open = null;

  // Gives { reply } or { failure }. A failure has a sentence, and `mayPass` if the same call could work later.
  async call(path, body) {
    this.hangUp();
    const own = (this.#open = new AbortController());
    const timer = setTimeout(() => own.abort(), 1000 * PATIENCE_SECONDS);
    const outcome = await exchange(path, body, own.signal);
    clearTimeout(timer);
    return own === this.#open ? outcome : new Promise(() => {});
  }

  hangUp() {
    this.#open?.abort();
    this.#open = null;
  }
}

async function exchange(path, body, signal) {
  const request = { signal, headers: apiKey ? { "X-API-Key": apiKey } : {} };
  try {
    const response = await fetch(path, body ? { ...request, method: "POST", body: JSON.stringify(body) } : request);
    const rest = Number(response.headers.get("Retry-After"));
    if (rest) restUntil = Date.now() + 1000 * rest;
    const reply = await response.json();
    if (response.ok) return { reply };
    const sentence = SENTENCES[reply.code] ?? (rest ? OVERLOADED : reply.error ?? UNREACHABLE);
    return { failure: { ...reply, sentence, mayPass: PASSING.includes(response.status) } };
  } catch {
    return { failure: { sentence: signal.aborted ? TOO_SLOW : UNREACHABLE, mayPass: true } };
  }
}
