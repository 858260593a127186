// Follows the service's models, and keeps the chosen version of the chosen one open.

import { byId, say } from "./dom.js";
import { showModels, showVersions, versionsOf } from "./models.js";
import { Caller, hasKey, isResting, useKey } from "./service.js";
import { closeTrial, openTrial, retryTrial } from "./trial.js";

const POLL_SECONDS = 3;
const NO_MODELS = "There is no model yet. Run `marginserve train`, and it will appear here.";

const lister = new Caller();
let models = [];
let name = location.hash.slice(1);
let role = "live";
let timer = 0;

async function poll() {
  clearTimeout(timer);
  if (!document.hidden && !isResting()) await listModels();
  if (byId("key-form").hidden) timer = setTimeout(poll, 1000 * POLL_SECONDS);
}

async function listModels() {
  const { reply, failure } = await lister.call("models");
  const isLocked = failure?.code === "unauthorized";
  showLock(isLocked, failure);
  say("notice", isLocked ? null : failure?.sentence ?? (reply.models.length ? null : NO_MODELS));
  if (failure) return;
  models = reply.models;
  name ||= (models.find((each) => each.version) ?? models[0])?.name ?? "";
  showChoice();
  retryTrial();
}

function showLock(isLocked, failure) {
  byId("key-form").hidden = !isLocked;
  document.querySelector("main").hidden = isLocked;
  say("key-fault", isLocked && hasKey() ? failure.sentence : null);
  if (isLocked) byId("key").select();
}

function showChoice() {
  showModels(models, name, choose);
  if (!name) return;
  history.replaceState(null, "", `#${name}`);
  const listed = models.find((each) => each.name === name);
  const versions = listed ? versionsOf(listed) : [];
  const chosen = versions.find((each) => each.role === role) ?? versions[0];
  role = chosen?.role ?? "live";
  showVersions(versions, role, (next) => choose(name, next));
  if (chosen) openTrial({ name, ...chosen, created: listed.created, hasCanary: Boolean(listed.canary_version) });
  else if (listed) closeTrial(name, listed.load_error ?? "No version is live. `marginserve models activate` makes one live.");
  else closeTrial(name, "This model is not in the store. It may have been deleted.");
}

function choose(nextName, nextRole = nextName === name ? role : "live") {
  [name, role] = [nextName, nextRole];
  showChoice();
  if (byId("input").getBoundingClientRect().top < 0) byId("input").scrollIntoView();
}

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  useKey(byId("key").value.trim());
  say("key-fault", null);
  poll();
};
byId("key").oninput = () => say("key-fault", null);
byId("row-form").addEventListener("submit", poll); // So that Predict meets a version that has just gone live.
document.onvisibilitychange = () => document.hidden || poll();
window.onhashchange = () => choose(location.hash.slice(1));
poll();
