// The form of one step of a case. Connects its player, scores, editors and flag to the saver and the status line.

import { RevisionEditor } from "./editor.js";
import { MarkedPassages, showQuoteInTranscript } from "./passages.js";
import { Player } from "./player.js";
import { DraftSaver } from "./saver.js";
import { isFullyVisible, ScoreCursor } from "./scores.js";

const MESSAGES = document.querySelector("#messages").dataset;
const NON_ERROR_STATES = ["", "saving", "saved", "submitted", "sending", "previous", "final"];

export class CaseForm {
  // The steps of one case share a `player`, so that playback continues between them.
  constructor(form, player) {
    this.form = form;
    this.id = form.dataset.id;
    this.isEditable = "editable" in form.dataset;
    this.nextPreviewUrl = form.dataset.preview;
    this.accumulatedSeconds = Number(form.dataset.seconds);
    this.timerStart = null;
    this.areKeysSuspended = false;
    this.player = player || new Player(this.find(".player"), this.find(".transcript"));
    this.saver = new DraftSaver({
      stepId: this.id,
      version: form.dataset.version,
      readFields: () => ({
        ...Object.fromEntries(new FormData(form)),
        seconds: this.getElapsedSeconds().toFixed(1),
        played: this.player.updatePlayedSlices(),
      }),
      onState: (state, reply) => this.showState(state, reply),
    });

    const onChange = () => this.handleChange();
    this.panels = [...form.querySelectorAll("article")];
    this.passages = this.panels.map((panel) => new MarkedPassages(panel, onChange));
    this.editors = this.passages
      .filter(({ panel }) => panel.querySelector(".revise"))
      .map((passages) => new RevisionEditor(passages.panel, passages, { onChange, onClose: () => this.returnToScores() }));
    this.cursor = new ScoreCursor(form, {
      isEnabled: (row) => this.isEditable && !this.isExcluded(row.closest("article")),
      onChange,
    });

    this.find(".answers").addEventListener("input", onChange);
    // A focused radio button would let the arrow keys and Space change its score.
    form.addEventListener("focusin", ({ target }) => target.closest(".score") && this.focusScroller());
    form.addEventListener("click", () => this.renderShortcutHint());
    form.elements.flagged.onchange = ({ target }) => (target.checked ? this.focusReason() : this.focusScroller());
    // An arrow key also fires a click, but only after Tab has reached the radio buttons and suspended the keys.
    this.find(".flag-details").onclick = ({ target }) => { if (target.type === "radio" && !this.areKeysSuspended) this.focusReason(); };
    form.querySelectorAll(".mark").forEach((button) => { button.onclick = () => this.markSelection(); });
    this.find(".keep-local").onclick = () => this.saver.overwriteConflict();
    this.find(".load-remote").onclick = () => { this.saver.clearPending(); location.reload(); };
    this.render(); // while the form is still hidden, so that showing it needs no layout
  }

  find(selector) {
    return this.form.querySelector(selector);
  }

  show(initialState = "") {
    this.form.hidden = false;
    this.player.applyPlaybackRate();
    this.setTimerRunning(!document.hidden);
    this.focusScroller();
    if (!this.find(".status").dataset.state) this.showState(this.form.dataset.state || initialState);
    if (!this.wasShown) {
      this.wasShown = true;
      if (this.isEditable && !this.nextPreviewUrl) this.saver.recoverDraft((fields) => this.applyFields(fields));
      this.cursor.moveToFirstUnscored();
      this.renderShortcutHint();
    }
    const feedback = this.find(".practice-feedback");
    if (feedback) feedback.scrollIntoView({ block: "start" });
    // On a touch screen the page starts at the player instead.
    else if (!matchMedia("(pointer: coarse)").matches) this.cursor.revealCurrentRow();
  }

  replace(previous, initialState) {
    previous.setTimerRunning(false);
    previous.form.hidden = true;
    if (previous.player === this.player) this.takeEvidenceFrom(previous);
    else previous.player.audio.pause();
    if (scrollY) scrollTo(0, 0);
    this.show(initialState);
  }

  takeEvidenceFrom(previous) {
    const { scrollTop } = this.player.transcript;
    const placeholder = this.find(".evidence");
    placeholder.replaceWith(previous.find(".evidence"));
    previous.form.prepend(placeholder);
    this.player.transcript.scrollTop = scrollTop;
  }

  // `visibleCase` is the case that is displayed afterwards.
  remove(visibleCase) {
    this.form.remove();
    if (visibleCase.player !== this.player) setTimeout(() => this.player.releaseAudio(), 100);
  }

  // Resolves to the server's reply, or to null if the step was not submitted.
  async submitAnswers(prefetchedCase) {
    // A final step, such as a practice case with its feedback, has nothing to send.
    const reply = this.isEditable ? await this.saver.submitAnswers(prefetchedCase?.id) : { submitted: true };
    return reply?.submitted ? reply : null;
  }

  // Whether a submission is expected to succeed and to lead to the prefetched step.
  canAdvanceOptimistically() {
    const { finality, flagged } = this.form.elements;
    const isComplete = !this.find(".answers :invalid") && !flagged.checked;
    return this.isEditable && isComplete && !finality.value.includes("scores") && !this.saver.lastRequestFailed;
  }

  // "" without a flag. "explanation-N" for the Nth panel. Any other value applies to the whole page.
  get flagScope() {
    const { flagged, flag_scope: scope } = this.form.elements;
    return flagged.checked ? scope?.value || "recording" : "";
  }

  get isPageFlagged() {
    return Boolean(this.flagScope) && !this.flagScope.startsWith("explanation-");
  }

  isExcluded(panel) {
    return this.isPageFlagged || this.flagScope === panel.dataset.flagScope;
  }

  // The editor that E and Tab open: that of the explanation just scored, or of the current row after a cursor move.
  // If that explanation is not revisable, the nearest editor before it, or else the first.
  get currentEditor() {
    const panel = (this.cursor.lastScoredRow ?? this.cursor.currentRow)?.closest("article") ?? this.panels[this.panels.length - 1];
    const candidates = this.panels.slice(0, this.panels.indexOf(panel) + 1);
    return this.editors.filter((editor) => candidates.includes(editor.panel)).pop() ?? this.editors[0];
  }

  openEditor() {
    const editor = this.currentEditor;
    if (!this.isEditable || !editor) return;
    if (!isFullyVisible(editor.panel.querySelector(".heading"))) editor.panel.scrollIntoView({ block: "start" });
    this.setKeysSuspended(false);
    editor.open();
  }

  // Text typed outside a textarea, or Tab to another control, suspends the keys that change or submit answers.
  setKeysSuspended(isSuspended) {
    if (this.areKeysSuspended === isSuspended) return;
    this.areKeysSuspended = isSuspended;
    this.form.classList.toggle("keys-suspended", isSuspended);
    this.find(".suspension-notice").hidden = true;
  }

  rejectTypedText() {
    this.setKeysSuspended(true);
    this.find(".suspension-notice").hidden = false;
  }

  returnToScores() {
    this.setKeysSuspended(false);
    this.focusScroller();
    this.saver.flushDraft();
    this.render();
    this.cursor.revealCurrentRow();
  }

  enterScore(digit) {
    this.focusScroller();
    if (!this.cursor.enterScore(digit)) this.showHint(MESSAGES.rowHidden);
    this.renderShortcutHint();
  }

  moveCursor(isForward) {
    this.focusScroller();
    if (isForward) this.cursor.moveToNext();
    else this.cursor.moveToPrevious();
    this.renderShortcutHint();
  }

  markSelection() {
    if (this.isEditable && !this.passages.some((passages) => passages.markSelection())) this.showHint(MESSAGES.unselected);
  }

  showQuote(element) {
    this.focusScroller();
    showQuoteInTranscript(element, this.player);
  }

  // Scrolls down to practice feedback that is below the visible area. Returns false if there is none.
  scrollToUnreadFeedback() {
    const [scroller, feedback] = [this.find(".scroller"), this.find(".practice-feedback")];
    if (!feedback) return false;
    const visibleBottom = Math.min(innerHeight, this.find(".actions").getBoundingClientRect().top);
    const overflow = feedback.getBoundingClientRect().bottom - visibleBottom;
    if (overflow <= 1) return false;
    const visibleHeight = visibleBottom - Math.max(0, scroller.getBoundingClientRect().top);
    (scroller.scrollHeight > scroller.clientHeight ? scroller : window).scrollBy(0, Math.min(overflow + 8, 0.8 * visibleHeight));
    return true;
  }

  // With the focus on the scroller, every shortcut works and the arrow keys scroll.
  focusScroller() {
    this.find(".scroller").focus({ preventScroll: true });
  }

  focusReason() {
    this.form.elements.reason.focus();
  }

  // Moves the cursor or the focus to the field that the server rejected, if there is one.
  focusInvalidField() {
    const field = this.find(".missing");
    if (field?.matches("textarea")) return field.focus();
    if (field) this.cursor.setIndex(this.cursor.rows.indexOf(field));
    this.focusScroller();
    return this.cursor.revealCurrentRow();
  }

  // The timer runs only while this case is displayed in a visible tab.
  setTimerRunning(isRunning) {
    this.accumulatedSeconds = this.getElapsedSeconds();
    this.timerStart = isRunning ? performance.now() : null;
  }

  getElapsedSeconds() {
    return this.accumulatedSeconds + (this.timerStart === null ? 0 : (performance.now() - this.timerStart) / 1000);
  }

  applyFields(fields) {
    for (const input of this.find(".answers").elements) {
      if (input.matches("[type=radio], [type=checkbox]")) input.checked = fields[input.name] === input.value;
      else if (input.name in fields) input.value = fields[input.name];
    }
    this.accumulatedSeconds = Number(fields.seconds);
    this.player.updatePlayedSlices(fields.played);
    this.render();
  }

  handleChange() {
    this.submitError = null;
    this.find(".missing")?.classList.remove("missing");
    this.render();
    if (!this.nextPreviewUrl) this.saver.recordChange();
  }

  render() {
    this.form.classList.toggle("flagged", Boolean(this.flagScope));
    for (const panel of this.panels) panel.classList.toggle("excluded", this.isExcluded(panel));
    for (const component of [...this.passages, ...this.editors, this.cursor]) component.render();
    this.find(".finality").hidden = !this.form.elements.finality.value.includes(this.isPageFlagged ? "flag" : "scores");
    this.renderShortcutHint();
  }

  // Highlights the button of the editor that E and Tab open.
  renderShortcutHint() {
    const { currentEditor } = this;
    for (const editor of this.editors) editor.panel.classList.toggle("shortcut-target", editor === currentEditor);
  }

  // An error in the status line takes precedence over `message`.
  showHint(message) {
    const status = this.find(".status");
    if (!status.classList.contains("error")) status.replaceChildren(Object.assign(document.createElement("b"), { textContent: message }));
  }

  // Reports the outcome of the previous step's submission, unless this step has a state of its own by now.
  showPreviousOutcome(state) {
    if (this.find(".status").dataset.state === "sending") this.showState(state);
  }

  showState(state, reply = {}) {
    const message = reply.error || MESSAGES[state] || "";
    // A rejected submission is followed by a draft save, whose state must not replace the error.
    if (reply.field || reply.finality || state === "unsent") this.submitError = { message, isRejection: state !== "unsent" };
    if (state === "submitted") this.submitError = null;
    const keepsError = this.submitError && (state === "offline" || (state === "saved" && this.submitError.isRejection));
    const status = this.find(".status");
    status.textContent = keepsError ? this.submitError.message : message;
    status.classList.toggle("error", Boolean(keepsError) || !NON_ERROR_STATES.includes(state));
    status.dataset.state = state;
    this.find(".sign-in").hidden = state !== "expired";
    this.find(".keep-local").hidden = state !== "conflict";
    this.find(".load-remote").hidden = state !== "conflict" && !reply.final;
    if (reply.finality) {
      this.form.elements.finality.value = reply.finality;
      this.render();
    }
    if (reply.field) {
      const input = this.find(`[name="${reply.field}"]`);
      (input.closest(".score") ?? input).classList.add("missing");
      this.focusInvalidField();
    }
    for (const editor of this.editors) editor.setTrackedChanges(reply.changes?.[editor.textarea.name]);
  }
}
