// A queue of takes in IndexedDB. A take is deleted once the server has accepted or rejected it.
// The store has a record per take, and a record per chunk whose id is [take id, chunk index].

const RETRY_INTERVAL_MS = 3000;
const UPLOAD_TIMEOUT_MS = 120000;

const awaitRequest = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

// Open a connection per transaction, because Safari closes connections while the screen is locked.
async function runTransaction(mode, createRequest) {
  const openRequest = indexedDB.open("cogreview", 1);
  openRequest.onupgradeneeded = () => openRequest.result.createObjectStore("takes", { keyPath: "id" });
  const database = await awaitRequest(openRequest);
  const transaction = database.transaction("takes", mode, { durability: "strict" });
  const request = createRequest(transaction.objectStore("takes"));
  database.close();
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

// Return the response's status and JSON body, or status 0 if the server was not reached.
export async function postForm(url, fields = {}) {
  const body = new FormData();
  Object.entries(fields).forEach(([name, value]) => value === undefined || body.append(name, value));
  const controller = new AbortController();
  setTimeout(() => controller.abort(), UPLOAD_TIMEOUT_MS);
  try {
    const response = await fetch(url, { method: "POST", body, signal: controller.signal });
    // Any other status, such as the 200 of a Wi-Fi sign-in page, has no body from the view.
    const hasJson = response.status === 201 || response.status === 422;
    return { ...(hasJson && await response.json()), status: response.status };
  } catch {
    return { status: 0 };
  }
}

export class Outbox {
  // `onResponse(take, error)` is called for this visit's takes, and `onChange()` after each upload pass.
  constructor({ visit, now, sequence }, { onResponse, onChange }) {
    Object.assign(this, { visit, onResponse, onChange, takes: [], failure: null, isUploading: false });
    this.clockOffset = Date.parse(now) - Date.now();
    this.lastSequence = Number(sequence);
    this.pendingWrites = Promise.resolve();
  }

  get visitTakes() {
    return this.takes.filter((take) => take.visit === this.visit);
  }

  async loadTakes() {
    const records = await runTransaction("readonly", (store) => store.getAll()).catch(() => []);
    const findChunks = (id) => records.filter((record) => record.id[0] === id).map((record) => record.bytes);
    // A take that an earlier release stored has `bytes` instead of chunks.
    this.takes = records.filter((record) => record.task)
      .map((take) => ({ ...take, chunks: take.bytes ? [take.bytes] : findChunks(take.id) }));
    this.lastSequence = Math.max(this.lastSequence, ...this.visitTakes.map((take) => take.sequence || 0));
    for (const take of this.takes) if (!take.chunks.length) await this.removeTake(take);
    setInterval(() => this.uploadAll(), RETRY_INTERVAL_MS);
    addEventListener("online", () => this.uploadAll());
  }

  // A take is `held`, and not uploaded, until it is complete or the participant has decided about it.
  startTake(task) {
    const take = {
      id: crypto.getRandomValues(new Uint32Array(4)).join("-"),
      at: new Date(Date.now() + this.clockOffset).toISOString(),
      sequence: ++this.lastSequence,
      visit: this.visit,
      link: location.pathname,
      task,
      held: true,
      chunks: [],
    };
    this.takes.push(take);
    this.storeTake(take);
    // The server's number orders this take against those of other devices. Offline, the local one stays.
    postForm(`${location.pathname}sequence`).then(({ sequence }) => {
      if (!sequence || !take.held || take.sequence !== this.lastSequence) return;
      take.sequence = this.lastSequence = sequence;
      this.storeTake(take);
    });
    return take;
  }

  appendChunk(take, blob) {
    const id = [take.id, take.chunks.push(blob) - 1];
    // Store bytes, because Safari can lose a stored Blob.
    this.writeRecord(take, async () => ({ id, bytes: await new Response(blob).arrayBuffer() }));
  }

  // Queue the held takes of `task`. If `interrupted`, the server does not let them replace another take.
  async releaseTakes(task, interrupted) {
    for (const take of this.visitTakes.filter((other) => other.task === task && other.held)) {
      Object.assign(take, { held: false, interrupted });
      await this.storeTake(take);
    }
  }

  storeTake(take) {
    const { chunks, expired, unstored, ...record } = take;
    return this.writeRecord(take, () => record);
  }

  // Writes are serialized, so that the stored chunks are always a prefix of the take.
  writeRecord(take, buildRecord) {
    this.pendingWrites = this.pendingWrites.then(buildRecord)
      .then((record) => take.unstored || runTransaction("readwrite", (store) => store.put(record)))
      .catch(() => { take.unstored = true; });
    return this.pendingWrites;
  }

  async removeTake(take) {
    await this.pendingWrites;
    await runTransaction("readwrite", (store) => {
      store.delete(IDBKeyRange.bound([take.id, 0], [take.id, Infinity]));
      return store.delete(take.id);
    }).catch(() => {});
    this.takes = this.takes.filter((other) => other !== take);
  }

  // A shared tablet also uploads other visits' takes, including those that nobody decided about.
  async uploadAll() {
    if (this.isUploading) return;
    this.isUploading = true;
    const queue = this.takes.filter((take) => !take.expired && !(take.held && take.visit === this.visit));
    let failure = null;
    for (const take of queue.sort((first, second) => (first.sequence || 0) - (second.sequence || 0))) {
      if (!await this.uploadTake(take) && take.visit === this.visit) failure = "offline";
    }
    this.failure = this.visitTakes.some((take) => take.expired) ? "expired" : failure;
    this.isUploading = false;
    this.onChange();
  }

  // Return whether the server accepted or rejected `take`.
  async uploadTake(take) {
    const isCurrentVisit = take.visit === this.visit;
    const { status, error } = await postForm(`${isCurrentVisit ? location.pathname : take.link}${take.task}/take`, {
      audio: new File(take.chunks, "take"),
      at: take.at,
      sequence: take.sequence,
      interrupted: take.held || take.interrupted,
    });
    take.expired = status === 404;
    if (status !== 201 && status !== 422) return false;
    await this.removeTake(take);
    if (isCurrentVisit) this.onResponse(take, error);
    return true;
  }
}
