// The list of models, and the choice between the versions of one that are in use.

import { byId, element, isolated, joined } from "./dom.js";
import { percent, rounded } from "./numbers.js";

const DRIFTED = 0.25;
const MAX_CLASSES = 3;

export function versionsOf({ version, canary_version: canary, canary_share: share, shadow_version: shadow }) {
  const inUse = [
    { role: "live", version, text: `v${version} live` },
    { role: "canary", version: canary, text: `v${canary} canary for ${rounded(100 * share)}%` },
    { role: "shadow", version: shadow, text: `v${shadow} shadow` },
  ];
  return inUse.filter((each) => each.version);
}

export function showModels(models, chosen, onChoose) {
  const list = byId("models");
  const wasChosen = list.querySelector("[aria-current=true]")?.value;
  renew(list, models.map((model) => modelButton(model, model.name === chosen, onChoose)));
  // On a phone the list is a strip that scrolls sideways.
  const button = list.querySelector("[aria-current=true]");
  if (button && wasChosen !== chosen) list.scrollLeft = button.offsetLeft - (list.clientWidth - button.clientWidth) / 2;
}

export function showVersions(versions, chosen, onChoose) {
  byId("versions").hidden = versions.length < 2;
  renew(byId("versions"), versions.map(({ role, text }) =>
    element("button", { type: "button", className: "small", value: role, ariaPressed: role === chosen, onclick: () => onChoose(role) }, text)));
}

// Buttons that look the same are left alone, and the focus stays where it was.
function renew(parent, buttons) {
  if (buttons.length === parent.children.length && buttons.every((button, at) => button.isEqualNode(parent.children[at]))) return;
  const focused = parent.querySelector(":focus")?.value;
  parent.replaceChildren(...buttons);
  buttons.find((button) => button.value === focused)?.focus({ preventScroll: true });
}

function modelButton(model, isChosen, onChoose) {
  const { name, version, load_error: loadError } = model;
  return element(
    "button", { type: "button", value: name, ariaCurrent: isChosen, onclick: () => onChoose(name) },
    element("span", { className: "title" }, element("b", {}, name), tag(version ? `v${version}` : "not live")),
    ...(version ? summary(model) : []),
    ...(loadError ? [tag(loadError, "bad")] : []),
  );
}

function summary(model) {
  const { test_accuracy: accuracy, classes, drift } = model;
  const worst = drift && Math.max(drift.score ?? 0, ...Object.values(drift.features));
  const names = classes.length > MAX_CLASSES ? [`${classes.length} classes`] : joined(classes.map(isolated), ", ");
  const tags = versionsOf(model).slice(1).map(({ text }) => tag(text, "trial"));
  if (drift) tags.push(worst > DRIFTED ? tag(`drift ${worst.toFixed(2)}: high`, "bad") : tag(`drift ${worst.toFixed(2)}`, "good"));
  return [
    element("span", { className: "quiet" }, accuracy == null ? "not tested" : `${percent(accuracy)} test accuracy`),
    element("span", { className: "quiet classes" }, ...names),
    element("span", { className: "tags" }, ...tags),
  ];
}

const tag = (text, mood = "") => element("span", { className: `tag ${mood}` }, text);
