// A request as a command to copy.

import { byId, isolated } from "./dom.js";

const JSON_STRING = /("(?:[^"\\]|\\.)*")/;

export function showCommand(body, needsKey) {
  const key = needsKey ? ' -H "X-API-Key: $KEY"' : "";
  // Splitting leaves the strings at the odd places.
  const pieces = quoted(JSON.stringify(body)).split(JSON_STRING);
  const data = pieces.map((piece, at) => (at % 2 ? isolated(piece) : piece));
  byId("curl").replaceChildren(`curl${key} ${quoted(new URL("predict", location.href).href)} \\\n  -d `, ...data);
  byId("copy").textContent = "Copy";
}

const quoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

byId("copy").onclick = async () => {
  try {
    await navigator.clipboard.writeText(byId("curl").textContent);
    byId("copy").textContent = "Copied";
  } catch { // Over plain HTTP to another host, a page may not use the clipboard.
    getSelection().selectAllChildren(byId("curl"));
  }
};
