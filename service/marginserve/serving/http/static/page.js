// The list of models, and the calls to the service.

import { byId, element } from "./dom.js";
import { buildForm, readRow, setValues, showFaults } from "./form.js";
import { markPoint, showMap } from "./map.js";
import { showCommand, showPrediction } from "./result.js";

const DRIFTED = 0.25;
let apiKey = ""; // Held in memory only.
let model = null;
let listed = "";
let latest = 0; // Replies can overtake each other. Only the one to the latest request is shown.

async function call(path, body) {
  try {
    const headers = apiKey ? { "X-API-Key": apiKey } : {};
    const response = await fetch(path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
    byId("key-form").hidden = response.status !== 401;
    return await response.json();
  } catch {
    return { error: "The service cannot be reached.", details: [] };
  }
}

function notify(text) {
  Object.assign(byId("notice"), { textContent: text ?? "", hidden: !text });
}

async function listModels() {
  const { models, error, code } = await call("models");
  if (error) return notify(code === "unauthorized" && !apiKey ? null : error);
  if (!models.length) return notify("There is no model yet. Run `marginserve train`, and it will appear here.");
  if (listed !== JSON.stringify(models)) {
    listed = JSON.stringify(models);
    const focused = byId("models").querySelector(":focus")?.value;
    byId("models").replaceChildren(...models.map(modelButton));
    [...byId("models").children].find((button) => button.value === focused)?.focus();
  }
  const live = models.filter((each) => each.version);
  const first = live.find((each) => `#${each.name}` === location.hash) ?? live[0];
  if (!model && first) await choose(first.name);
}

function modelButton({ name, version, test_accuracy: accuracy, classes = [], drift, load_error: loadError }) {
  const tag = (text, mood = "") => element("span", { className: `tag ${mood}` }, text);
  const line = (text) => element("span", { className: "quiet" }, text);
  const worst = drift && Math.max(drift.score ?? 0, ...Object.values(drift.features));
  const button = element(
    "button", { type: "button", value: name, disabled: !version, onclick: () => choose(name) },
    element("span", { className: "title" }, element("b", {}, name), tag(version ? `v${version}` : "not loaded")),
    line(accuracy == null ? "not tested" : `${(100 * accuracy).toFixed(1)}% test accuracy`),
    line(classes.slice(0, 4).join(", ") + (classes.length > 4 ? ` and ${classes.length - 4} more` : "")),
    drift ? tag(`drift ${worst.toFixed(2)}`, worst > DRIFTED ? "bad" : "good") : tag("drift: too few rows"),
    ...(loadError ? [tag(loadError, "bad")] : []),
  );
  button.ariaCurrent = name === model?.name;
  return button;
}

async function choose(name) {
  const turn = ++latest;
  const details = await call(`models/${name}`);
  const hasMap = details.features?.length === 2 && details.features.every(({ type }) => type === "number");
  const map = hasMap ? await call(`models/${name}/map`) : null;
  if (turn !== latest) return;
  if (details.error) return notify(details.error);
  model = details;
  history.replaceState(null, "", `#${name}`);
  for (const button of byId("models").children) button.ariaCurrent = button.value === name;
  byId("model-name").textContent = name;
  const kind = model.algorithm === "svm" ? `SVM with the ${model.kernel} kernel` : "Perceptron";
  byId("model-kind").textContent = `${kind}, trained ${new Date(model.created).toLocaleDateString([], { dateStyle: "medium" })}`;
  buildForm(model);
  showMap(model, map?.error ? null : map, (values) => { setValues(values); predict(); });
  byId("input").hidden = false;
  await predict();
}

async function predict() {
  const turn = ++latest;
  const body = { model: model.name, features: readRow(), explain: true };
  const reply = await call("predict", body);
  if (turn !== latest) return;
  if (!reply.error && reply.version !== model.version) return refresh(body.features);
  notify(showFaults(reply.details ?? []) ? null : reply.error);
  showCommand(body, Boolean(apiKey));
  byId("result").hidden = false;
  byId("answer").hidden = byId("point").hidden = Boolean(reply.error);
  if (reply.error) return;
  showPrediction(model, reply, body.features);
  markPoint(model.features?.map(({ name }) => body.features[name]));
}

// Another version went live. Its form and map are loaded, and the row is kept.
async function refresh(row) {
  await choose(model.name);
  if (!model.features) return;
  setValues(model.features.map(({ name, typical }) => (name in row ? row[name] ?? "" : typical)));
  await predict();
}

byId("row-form").onsubmit = (event) => { event.preventDefault(); predict(); };
byId("key-form").onsubmit = (event) => { event.preventDefault(); apiKey = byId("key").value.trim(); listModels(); };
byId("copy").onclick = () => navigator.clipboard?.writeText(byId("curl").textContent) ?? getSelection().selectAllChildren(byId("curl"));
listModels();
setInterval(() => document.hidden || !byId("key-form").hidden || listModels(), 5000);
