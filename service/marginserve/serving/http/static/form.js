// The form for one row, built from a model's features.

import { byId, element } from "./dom.js";

let fields = [];

export function buildForm(model) {
  const sparse = { name: "Sparse row, as index: value", type: "sparse", typical: JSON.stringify(model.example.features) };
  fields = (model.features ?? [sparse]).map((feature, at) => {
    const control = Object.assign(controlFor(feature), { id: `field-${at}`, value: String(feature.typical) });
    const fault = element("p", { id: `fault-${at}`, className: "fault" });
    control.setAttribute("aria-describedby", fault.id);
    return { feature, control, fault };
  });
  byId("fields").replaceChildren(...fields.map(({ feature, control, fault }) =>
    element("div", { className: feature.type }, element("label", { htmlFor: control.id }, feature.name), control, fault)));
}

function controlFor(feature) {
  if (feature.type === "sparse") return element("textarea", { rows: 4, spellcheck: false });
  if (feature.type === "text") return element("textarea", { rows: 4, dir: "auto", placeholder: "Type or paste a text", onkeydown: submitOnEnter });
  if (feature.type === "number") return element("input", { autocomplete: "off", placeholder: feature.nullable ? "unknown" : "" });
  const options = (feature.categories ?? ["false", "true"]).map((value) => element("option", { value }, value));
  return element("select", {}, ...options, ...(feature.nullable ? [element("option", { value: "" }, "(unknown)")] : []));
}

// As in a chat, Shift and Enter make a new line. An input method uses Enter to pick a word.
function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

// What does not parse is sent as typed. The service then says what is wrong with it.
export function readRow() {
  if (fields[0].feature.type !== "sparse") return Object.fromEntries(fields.map((each) => [each.feature.name, valueOf(each)]));
  try {
    return JSON.parse(fields[0].control.value);
  } catch {
    return fields[0].control.value;
  }
}

function valueOf({ feature, control }) {
  const text = control.value.trim();
  if (feature.type === "text") return text.normalize(); // The form in which the service counts characters.
  if (text === "") return null;
  if (feature.type === "boolean") return text === "true";
  return feature.type === "number" && Number.isFinite(Number(text)) ? Number(text) : text;
}

export function setValues(values) {
  values.forEach((value, at) => { fields[at].control.value = value; });
}

// Returns whether every fault found a field to stand beside.
export function showFaults(details) {
  let placed = 0;
  for (const { feature, control, fault } of fields) {
    const isSparse = feature.type === "sparse";
    const own = details.filter(({ path }) => (isSparse ? path.startsWith("features") : path === `features.${feature.name}`));
    fault.textContent = own.map(({ path, message }) => (isSparse ? `${path} ${message}` : message)).join("; ");
    control.setAttribute("aria-invalid", own.length > 0);
    placed += own.length;
  }
  return placed > 0 && placed === details.length;
}
