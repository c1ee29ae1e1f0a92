// Switches a revisable explanation between its rendered text, with tracked changes, and its textarea.
// The textarea is always focusable, and is displayed while it has the focus.

let isMouseDown = false;
addEventListener("mousedown", (event) => { isMouseDown = event.button === 0; }, true);
for (const type of ["mouseup", "dragend", "keydown"]) addEventListener(type, () => { isMouseDown = false; }, true);

export class RevisionEditor {
  // `passages` is the MarkedPassages of the same `panel`.
  constructor(panel, passages, { onChange, onClose }) {
    Object.assign(this, { panel, passages });
    this.textarea = panel.querySelector("textarea");
    this.renderedValue = this.textarea.value; // the revision whose tracked changes are in the DOM
    this.originalValue = this.textarea.dataset.original?.replace(/\r\n?/g, "\n") ?? this.textarea.value;
    this.textarea.onfocus = () => this.render();
    this.textarea.onblur = () => setTimeout(() => this.render());

    const toggleButton = panel.querySelector(".revise");
    toggleButton.onclick = () => (panel.classList.contains("editing") ? onClose() : this.open());
    const restoreButton = panel.querySelector(".restore");
    restoreButton.onclick = () => {
      if (!confirm(restoreButton.dataset.confirm)) return;
      this.textarea.value = this.originalValue;
      onChange();
    };
  }

  // Puts the caret where the rater clicked in the text, or else at the first visible line.
  open() {
    const offset = this.passages.getSelectedRange()?.[0] ?? this.passages.getFirstVisibleOffset();
    const { value } = this.textarea;
    const prefixLength = [...this.originalValue].slice(0, offset).join("").length;
    const context = this.originalValue.slice(prefixLength, prefixLength + 8);
    const caret = value === this.originalValue ? prefixLength : Math.max(0, value.indexOf(context));
    this.textarea.focus({ preventScroll: true });
    this.textarea.setSelectionRange(caret, caret);
    this.render();
  }

  // `html` is the server's rendering of the textarea's current value, and is already escaped.
  setTrackedChanges(html) {
    if (!html || this.renderedValue === this.textarea.value) return;
    this.renderedValue = this.textarea.value;
    this.passages.container.innerHTML = html;
    this.passages.render({ force: true });
    this.render();
  }

  clearTrackedChanges() {
    this.renderedValue = this.originalValue;
    for (const change of this.passages.container.querySelectorAll("ins, del")) {
      if ("offset" in change.dataset) change.outerHTML = `<span data-offset="${change.dataset.offset}">${change.innerHTML}</span>`;
      else change.remove();
    }
  }

  render() {
    const { textarea, panel } = this;
    const hasFocus = document.activeElement === textarea;
    // A layout shift between mousedown and mouseup would move the click to another control.
    if (isMouseDown && !hasFocus) {
      setTimeout(() => this.render(), 50);
      return;
    }
    const isRevised = textarea.value !== this.originalValue;
    if (!isRevised && this.renderedValue !== this.originalValue) this.clearTrackedChanges();
    // Until the server has rendered the changes (offline, or in a preview), only the textarea holds them.
    const showsTextarea = hasFocus || this.renderedValue !== textarea.value;
    if (showsTextarea && !panel.classList.contains("shows-textarea")) {
      textarea.style.height = `${this.passages.container.offsetHeight}px`;
    }
    if (hasFocus !== panel.classList.contains("editing")) {
      // Keeps the caret from moving under the sticky header. The page itself scrolls on narrow screens.
      const padding = hasFocus ? `${panel.querySelector("header").offsetHeight + 8}px` : "";
      for (const scroller of [panel.closest(".scroller"), document.documentElement]) scroller.style.scrollPaddingTop = padding;
    }
    panel.classList.toggle("editing", hasFocus);
    panel.classList.toggle("revised", isRevised);
    panel.classList.toggle("shows-textarea", showsTextarea);
    if (showsTextarea && textarea.scrollHeight > textarea.clientHeight) textarea.style.height = `${textarea.scrollHeight + 2}px`;
  }
}
