// Saves one step's answers to the server. Each change stays in the outbox until the server confirms it.

import { isCovered, listEntries, postAnswers, removeEntry, storeEntry } from "./outbox.js";

const DEBOUNCE_MS = 250;
const RETRY_DELAY_MS = 2000;
const ERROR_STATES = { 401: "expired", 403: "expired", 404: "unassigned" };

export class DraftSaver {
  // `readFields()` returns the form's fields. `onState(state, reply)` receives each state change.
  constructor({ stepId, version, readFields, onState }) {
    Object.assign(this, { stepId, readFields, onState });
    this.tabId = [...crypto.getRandomValues(new Uint32Array(3))].map((word) => word.toString(16).padStart(8, "0")).join("");
    this.baseVersion = version;
    this.sequence = 0;
    this.confirmedSequence = 0;
    this.inheritedSequences = {}; // by tab id, for the closed tabs whose unsent changes this tab recovered
  }

  get isPending() {
    return this.confirmedSequence < this.sequence;
  }

  // Takes over the newest outbox entry of this step, and passes its fields to `applyFields`.
  recoverDraft(applyFields) {
    const entry = listEntries().filter(({ stepId }) => stepId === this.stepId).pop();
    if (!entry) return;
    this.baseVersion = entry.base;
    this.inheritedSequences = entry.covers;
    applyFields(entry.fields);
    this.recordChange();
    removeEntry(entry);
  }

  recordChange() {
    this.sequence += 1;
    this.storeInOutbox();
    if (this.conflictingVersion) return;
    if (!this.lastRequestFailed) this.onState("saving");
    this.scheduleSave(DEBOUNCE_MS);
  }

  // `prefetchedId` identifies the step that the page already has, so that the reply can omit its form.
  submitAnswers(prefetchedId) {
    this.prefetchedId = prefetchedId;
    this.recordChange();
    return this.sendRequest("submit");
  }

  // Saves without the debounce delay. If the request is lost, the outbox entry remains.
  flushDraft(fetchOptions) {
    if (this.isPending && !this.conflictingVersion) this.sendRequest("draft", fetchOptions);
  }

  overwriteConflict() {
    this.baseVersion = this.conflictingVersion;
    this.conflictingVersion = null;
    this.recordChange();
  }

  clearPending() {
    this.confirmedSequence = this.sequence;
    removeEntry(this);
  }

  storeInOutbox() {
    const covers = { ...this.inheritedSequences, [this.tabId]: this.sequence };
    this.isInOutbox = storeEntry(this, { fields: this.readFields(), base: this.baseVersion, covers });
  }

  scheduleSave(delayMs) {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.isPending && this.sendRequest("draft"), delayMs);
  }

  // Resolves to the reply if the server now has every change, and to null otherwise.
  async sendRequest(action, fetchOptions) {
    clearTimeout(this.timer);
    const { sequence, baseVersion: base } = this;
    const fields = { ...this.readFields(), tab: this.tabId, sequence, base, loaded: this.prefetchedId ?? "" };
    const { status, reply } = await postAnswers(this.stepId, action, fields, fetchOptions);
    // Ignore a reply that a newer one has superseded.
    if (sequence < this.confirmedSequence || (action === "draft" && sequence === this.confirmedSequence)) return null;
    this.lastRequestFailed = status !== 200;

    if (status === 200) {
      this.baseVersion = reply.version;
      this.confirmedSequence = sequence;
      if (this.isPending) {
        this.storeInOutbox();
        this.onState("saving");
        return null;
      }
      this.clearPending();
      this.onState(reply.submitted ? "submitted" : "saved", reply);
      return reply;
    }
    if (status === 409) {
      if (isCovered(reply.version, this.inheritedSequences) && reply.version !== base) {
        this.baseVersion = reply.version; // a delayed request of the recovered tab, not a conflict
        return this.sendRequest(action, fetchOptions);
      }
      this.conflictingVersion = reply.version;
      this.onState("conflict", reply);
    } else if (status === 422) {
      this.onState("rejected", reply);
      if (action === "submit") this.scheduleSave(0);
    } else {
      this.onState(ERROR_STATES[status] ?? (action === "submit" ? "unsent" : "offline"));
      this.scheduleSave(RETRY_DELAY_MS);
    }
    return null;
  }
}
