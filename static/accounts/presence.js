// Reports user activity, which extends the session, and audio playback, which is audited.

const MIN_INTERVAL_MS = 60000;
let lastReportTime = Date.now();

export function stillHere() {
  if (Date.now() - lastReportTime < MIN_INTERVAL_MS) return;
  lastReportTime = Date.now();
  // A request for HTML extends the session.
  fetch("/healthz", { headers: { Accept: "text/html" } }).catch(() => {});
}

for (const name of ["keydown", "pointerdown", "wheel"]) addEventListener(name, stillHere, { passive: true });

// Media events do not bubble.
document.addEventListener("play", ({ target }) => {
  if (!/\/audio(\/|$)/.test(target.src)) return;
  const token = (document.cookie.match(/(?:^|; )csrftoken=(\w+)/) || [])[1];
  fetch(target.src, { method: "POST", headers: { "X-CSRFToken": token }, keepalive: true }).catch(() => {});
}, true);
