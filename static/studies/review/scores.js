// The score rows of one case, and the cursor that selects the row which the digit keys write to.
// Invariant: a key changes a score only if its row is visible and has the class "current".

export class ScoreCursor {
  // `isEnabled(row)` is false for a row that needs no score. `onChange` is called after a key changes a score.
  constructor(form, { isEnabled, onChange }) {
    Object.assign(this, { isEnabled, onChange });
    this.rows = [...form.querySelectorAll(".score")];
    this.index = this.rows.length; // no row is current until the form is shown
    this.lastScoredRow = null; // cleared when the cursor moves without a score
    this.rows.forEach((row, index) => {
      row.onclick = ({ target }) => (target.name ? this.setIndex(index + 1, row) : this.setIndex(index));
    });
  }

  // The first enabled row from `index` on. Undefined after the last row, where digits are ignored.
  get currentRow() {
    return this.rows.slice(this.index).find(this.isEnabled);
  }

  setIndex(index, lastScoredRow = null) {
    Object.assign(this, { index, lastScoredRow });
    this.render();
  }

  moveToFirstUnscored() {
    this.setIndex(Math.max(0, this.rows.findIndex((row) => this.isEnabled(row) && !row.querySelector(":checked"))));
  }

  moveToNext() {
    this.setIndex(this.currentRow ? this.rows.indexOf(this.currentRow) + 1 : this.index);
    this.revealCurrentRow();
  }

  moveToPrevious() {
    const previous = this.rows.slice(0, this.index).filter(this.isEnabled).pop();
    if (previous) this.setIndex(this.rows.indexOf(previous));
    this.revealCurrentRow();
  }

  // Returns false if the current row was out of view. It is then scrolled into view, and no score changes.
  enterScore(digit) {
    const row = this.currentRow;
    if (!row) return true;
    if (!isFullyVisible(row)) {
      this.revealCurrentRow();
      return false;
    }
    row.querySelector(`[value="${digit}"]`).checked = true;
    this.setIndex(this.rows.indexOf(row) + 1, row);
    this.onChange();
    this.revealCurrentRow();
    return true;
  }

  revealCurrentRow() {
    const row = this.currentRow;
    if (row && !isFullyVisible(row)) row.closest("article").scrollIntoView({ block: "start" });
    if (row && !isFullyVisible(row)) row.scrollIntoView({ block: "center" });
  }

  render() {
    const { currentRow } = this;
    for (const row of this.rows) {
      row.classList.toggle("current", row === currentRow);
      row.setAttribute("aria-current", row === currentRow);
      row.querySelector("small").textContent = row.querySelector(":checked")?.parentElement.title ?? "";
    }
  }
}

// Hit-tests the top and bottom edges, which also detects clipping and overlapping elements.
export function isFullyVisible(element) {
  const { left, width, top, bottom } = element.getBoundingClientRect();
  return [top + 1, bottom - 1].every((y) => element.contains(document.elementFromPoint(left + width / 2, y)));
}
