// The drafts in localStorage that the server has not confirmed. Every page of a signed-in user sends them.
// An entry's key is "cogreview:<step id>:<tab id>". Its value has `fields`, `base` (the server version that it was
// based on), `covers` (the last sequence number of each tab whose changes it includes) and `order` (its rank among the entries).

const KEY_PREFIX = "cogreview:";
const REQUEST_TIMEOUT_MS = 15000;
const RETRY_DELAY_MS = 5000;

// Returns the entries, oldest first.
export function listEntries() {
  const keys = withStorage((storage) => Object.keys(storage).filter((key) => key.startsWith(KEY_PREFIX))) ?? [];
  const entries = keys.map((key) => withStorage((storage) => {
    const [, stepId, tabId] = key.split(":");
    return { order: 0, ...JSON.parse(storage.getItem(key)), stepId, tabId };
  }));
  return entries.filter((entry) => entry?.covers).sort((a, b) => a.order - b.order);
}

// Returns false if the entry could not be stored.
export function storeEntry({ stepId, tabId }, { fields, base, covers }) {
  const value = JSON.stringify({ fields, base, covers, order: (listEntries().pop()?.order ?? 0) + 1 });
  return withStorage((storage) => storage.setItem(`${KEY_PREFIX}${stepId}:${tabId}`, value)) !== null;
}

export function removeEntry({ stepId, tabId }) {
  withStorage((storage) => storage.removeItem(`${KEY_PREFIX}${stepId}:${tabId}`));
}

// Whether the server's `version` ("<tab id>:<sequence>") holds only changes that `covers` includes.
export function isCovered(version, covers) {
  const [tabId, sequence] = version.split(":");
  return Number(sequence) <= covers[tabId];
}

// Resolves to { status, reply }. The status is 0 after a network error or a timeout.
export async function postAnswers(stepId, action, fields, fetchOptions) {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), REQUEST_TIMEOUT_MS);
  // Signing in again rotates the token, so it is read for each request.
  const csrfToken = document.cookie.match(/(?:^|; )csrftoken=(\w+)/)?.[1];
  try {
    const response = await fetch(`/review/${stepId}/${action}`, {
      method: "POST",
      headers: { "X-CSRFToken": csrfToken },
      body: new URLSearchParams(fields),
      signal: controller.signal,
      ...fetchOptions,
    });
    return { status: response.status, reply: [200, 409, 422].includes(response.status) ? await response.json() : null };
  } catch {
    return { status: 0 };
  } finally {
    clearTimeout(timer);
  }
}

// Sends each entry as a draft. A step whose form is in this page is skipped, because its DraftSaver recovers it.
async function sendEntries() {
  let shouldRetry = false;
  for (const entry of listEntries()) {
    if ([...document.querySelectorAll(".case")].some((form) => form.dataset.id === entry.stepId)) continue;
    const send = (base) => postAnswers(entry.stepId, "draft", { ...entry.fields, tab: entry.tabId, sequence: entry.covers[entry.tabId], base });
    let { status, reply } = await send(entry.base);
    if (status === 409 && isCovered(reply.version, entry.covers)) ({ status, reply } = await send(reply.version));
    // The entry's own tab may still be open, and may have stored a newer change meanwhile.
    const isUnchanged = listEntries().some(({ tabId, covers }) => tabId === entry.tabId && covers[tabId] === entry.covers[tabId]);
    if (status === 200 && isUnchanged) removeEntry(entry);
    // After 401, 403 or 404 the entry stays, for the account that wrote it.
    if (reply && !reply.submitted && isUnchanged) showNotice(entry, reply.error);
    shouldRetry ||= status === 0 || status >= 500;
  }
  if (shouldRetry) setTimeout(sendEntries, RETRY_DELAY_MS);
}

function showNotice(entry, error) {
  const main = document.querySelector("main");
  if (main.querySelector(`[data-outbox-tab="${entry.tabId}"]`)) return;
  const notice = document.querySelector("#outbox-notices").content.children[error ? 1 : 0].cloneNode(true);
  notice.dataset.outboxTab = entry.tabId;
  notice.querySelector("a").href = `/review/${entry.stepId}/`;
  if (error) {
    notice.querySelector("span").textContent = error;
    notice.querySelector("button").onclick = () => { removeEntry(entry); notice.remove(); };
  }
  main.prepend(notice);
}

// Returns null if localStorage is full or disabled.
function withStorage(callback) {
  try {
    return callback(localStorage);
  } catch {
    return null;
  }
}

// Settles once each entry has been tried.
export const firstSendAttempt = sendEntries();
