// Maps a keydown event outside a textarea to an action on the displayed case.

const SEEK_STEP_SECONDS = 2;

// Returns the action as a function, or null if the browser should handle the key.
export function findShortcutAction({ key, shiftKey, target }, caseForm, submitCase) {
  const character = key.normalize("NFKC").toLowerCase(); // an input method may send full-width characters
  const { player } = caseForm;
  const isActivatable = target.closest("button, a, summary, select");
  const rejectText = () => caseForm.rejectTypedText();
  const guardAction = (action) => (caseForm.areKeysSuspended ? rejectText : action);
  if (/^[1-5]$/.test(character)) return guardAction(() => caseForm.enterScore(character));
  if (character === "e") return guardAction(() => caseForm.openEditor());
  if (character === "b") return () => player.rewind();
  if (character === "m") return guardAction(() => caseForm.markSelection());
  if (/^\S$/u.test(key)) return rejectText;
  if (key === "Escape" && caseForm.areKeysSuspended) return () => caseForm.returnToScores();
  if (key === "Tab" && !shiftKey && target.matches(".scroller") && caseForm.isEditable && caseForm.currentEditor) {
    return () => caseForm.openEditor();
  }
  if (key === "Backspace") return guardAction(() => caseForm.moveCursor(false));
  if (key === "Enter" && target.dataset.place) return () => caseForm.showQuote(target);
  if (key === "Enter" && target.dataset.start) return () => player.playPhrase(target);
  if (key === "Enter" && !isActivatable) return guardAction(() => caseForm.scrollToUnreadFeedback() || submitCase());
  if (key === " " && !isActivatable && !target.closest(".flag")) return () => player.togglePlayback();
  if (target.type === "range" && key.startsWith("Arrow")) {
    return () => player.seekBy(key === "ArrowLeft" || key === "ArrowDown" ? -SEEK_STEP_SECONDS : SEEK_STEP_SECONDS);
  }
  if ((key === "ArrowLeft" || key === "ArrowRight") && !target.matches("input, select, table")) {
    return guardAction(() => caseForm.moveCursor(key === "ArrowRight"));
  }
  return null;
}

// Whether the key starts the flag's reason: it types a character while one of the flag's controls has the focus.
export function startsFlagReason({ key, keyCode, target }, caseForm) {
  const isCharacter = keyCode === 229 || (key.length === 1 && (key !== " " || target.checked && target.type === "radio"));
  return caseForm.flagScope && target.matches(".flag input") && isCharacter;
}
