// One version of one model, open to be tried. Every call names the version, so its form, map and answer always agree.

import { showCommand } from "./command.js";
import { byId, phrase, say } from "./dom.js";
import { buildForm, readForm, revealFault, setValues, showRefusal } from "./form.js";
import { hasMap, markPoint, showMap } from "./map.js";
import { showPrediction } from "./result.js";
import { Caller, hasKey } from "./service.js";

const PAUSE_MS = 500; // In typing, before the row is sent.
const LIKELIEST = 5;

const caller = new Caller();
let wanted = null; // Its name, version and role.
let model = null; // Its details, once they are here.
let retry = null; // What failed, if it could work later.
let pause = 0;

export function openTrial(next) {
  if (JSON.stringify(next) === JSON.stringify(wanted)) return;
  if (next.name !== wanted?.name) clear(next.name);
  [wanted, model] = [next, null];
  byId("result").hidden = false;
  say("trouble", null);
  load();
}

export function closeTrial(name, reason) {
  stop();
  [wanted, model] = [null, null];
  clear(name, reason);
}

export const retryTrial = () => retry?.();

function clear(name, reason = null) {
  byId("model-name").textContent = name;
  say("absent", reason);
  for (const id of ["model-kind", "answered-by", "brief"]) byId(id).replaceChildren();
  for (const id of ["row-form", "answer", "result"]) byId(id).hidden = true;
  byId("input").hidden = false;
}

function stop() {
  clearTimeout(pause);
  caller.hangUp();
  retry = null;
}

async function load() {
  stop();
  showState("busy");
  const path = `models/${wanted.name}/versions/${wanted.version}`;
  const details = await caller.call(path);
  const map = details.reply && hasMap(details.reply) ? await caller.call(`${path}/map`) : {};
  if (details.failure ?? map.failure) return fail(details.failure ?? map.failure, load);
  model = details.reply;
  const kind = model.algorithm === "svm" ? `SVM with the ${model.kernel} kernel` : "perceptron";
  const day = new Date(model.created).toLocaleDateString("en", { dateStyle: "medium" });
  byId("model-kind").textContent = `Version ${model.version}: ${kind}, trained ${day}`;
  byId("row-form").hidden = false;
  buildForm(model);
  showMap(model, map.reply, (values) => { setValues(values); predict(); });
  await predict();
}

async function predict() {
  stop();
  const { row, edited, faulty, isBlank } = readForm();
  markPoint(model, row);
  if (faulty) return askToCorrect(faulty);
  if (isBlank) return askForText();
  showState("busy");
  const body = { model: model.name, version: model.version, features: row, explain: true };
  if (model.calibrated && model.classes.length > 2) body.probabilities = LIKELIEST;
  const { reply, failure } = await caller.call("predict", body);
  const refused = failure?.code === "invalid_input" && showRefusal(failure.details);
  if (refused) return askToCorrect(refused);
  if (failure) return fail(failure, predict);
  byId("answered-by").textContent = `Prediction by version ${reply.version}${wanted.role === "live" ? "" : `, the ${wanted.role}`}`;
  showPrediction(model, reply, row, edited);
  // A copied command should follow the live version, unless another could then answer it.
  showCommand(wanted.role === "live" && !wanted.hasCanary ? { ...body, version: undefined } : body, hasKey());
  byId("answer").hidden = false;
  say("trouble", null);
  showState("current");
}

function askToCorrect(name) {
  say("trouble", phrase`Correct ${name} to get an answer.`);
  showState("stale");
}

function askForText() {
  byId("answered-by").textContent = "Type a text, and the answer will appear here.";
  byId("brief").replaceChildren();
  byId("answer").hidden = true;
  say("trouble", null);
  showState("current");
}

function fail({ sentence, mayPass }, again) {
  retry = mayPass ? again : null;
  say("trouble", sentence);
  showState("stale");
}

// The style sheet greys out an answer that is not current.
function showState(state) {
  Object.assign(document.querySelector("main").dataset, { state, map: model ? "current" : "stale" });
  byId("answer").ariaBusy = state === "busy";
  byId("progress").textContent = { busy: "Working…", stale: byId("answer").hidden ? "" : "Out of date" }[state] ?? "";
}

byId("row-form").oninput = () => {
  if (!model) return;
  stop();
  showState("busy");
  pause = setTimeout(predict, PAUSE_MS);
};

byId("row-form").onsubmit = async (event) => {
  event.preventDefault();
  if (!model) return;
  const answered = predict();
  reveal(); // The busy sign, in case the answer is slow.
  await answered;
  reveal();
};

// On a phone, the answer lies below the form.
function reveal() {
  if (revealFault()) return;
  const { top } = byId("result").getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) byId("result").scrollIntoView();
}
