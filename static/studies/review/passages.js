// The passages of one explanation that are marked as unsupported, and the links from its quotes to the transcript.
// Offsets count code points of the stored text. Each rendered piece of it has its start in data-offset.

const MESSAGES = document.querySelector("#messages").dataset;

export class MarkedPassages {
  constructor(panel, onChange) {
    this.panel = panel;
    this.container = panel.querySelector(".original");
    this.list = panel.querySelector(".marks");
    this.input = this.list.querySelector("input");
    this.onChange = onChange;
    this.renderedValue = "";
  }

  get pieces() {
    return [...this.container.querySelectorAll("[data-offset]")];
  }

  get ranges() {
    return this.input.value.split(" ").filter(Boolean).map((range) => range.split("-").map(Number));
  }

  set ranges(ranges) {
    this.input.value = ranges.map((range) => range.join("-")).join(" ");
    this.onChange();
  }

  // Returns [start, end] of the selection or caret, or undefined if it is outside this explanation.
  getSelectedRange() {
    const selection = getSelection();
    if (!selection.rangeCount) return undefined;
    const range = selection.getRangeAt(0);
    const ranges = this.pieces
      .filter((piece) => range.intersectsNode(piece))
      .map((piece) => [getOffset(piece, range.startContainer, range.startOffset), getOffset(piece, range.endContainer, range.endOffset)]);
    const nonEmpty = ranges.filter(([start, end]) => start < end);
    return nonEmpty.length ? [nonEmpty[0][0], nonEmpty.pop()[1]] : ranges[0];
  }

  getFirstVisibleOffset() {
    const { bottom } = this.panel.querySelector("header").getBoundingClientRect();
    const index = this.pieces.findIndex((piece) => piece.getBoundingClientRect().top >= bottom);
    return index < 0 ? 0 : Number(this.pieces[index].dataset.offset);
  }

  // Returns false if no text of this explanation is selected. Overlapping and adjacent ranges are merged.
  markSelection() {
    const [start, end] = this.getSelectedRange() ?? [0, 0];
    if (start === end) return false;
    const overlaps = (range) => range[0] <= end && range[1] >= start;
    const bounds = [start, end, ...this.ranges.filter(overlaps).flat()];
    const disjoint = this.ranges.filter((range) => !overlaps(range));
    getSelection().removeAllRanges();
    this.ranges = [...disjoint, [Math.min(...bounds), Math.max(...bounds)]].sort((a, b) => a[0] - b[0]);
    return true;
  }

  render({ force = false } = {}) {
    if (this.renderedValue === this.input.value && !force) return;
    this.renderedValue = this.input.value;
    const { ranges } = this;
    const labels = ranges.map(() => "");
    for (const piece of this.pieces) {
      const characters = [...piece.textContent];
      const children = [];
      let position = 0;
      ranges.forEach((range, index) => {
        const [start, end] = range.map((offset) => Math.max(position, offset - piece.dataset.offset));
        const textContent = characters.slice(start, end).join("");
        if (!textContent) return;
        children.push(characters.slice(position, start).join(""), Object.assign(document.createElement("mark"), { textContent }));
        labels[index] += textContent;
        position = end;
      });
      piece.replaceChildren(...children, characters.slice(position).join(""));
    }
    this.list.querySelectorAll(".unmark").forEach((button) => button.remove());
    labels.forEach((textContent, index) => {
      const onclick = () => { this.ranges = ranges.filter((range) => range !== ranges[index]); };
      const properties = { type: "button", className: "unmark", title: MESSAGES.unmark, textContent, onclick };
      this.list.append(Object.assign(document.createElement("button"), properties));
    });
  }
}

// Selects the words of the `quote` element in the transcript, and plays them if the transcript has timestamps.
export function showQuoteInTranscript(quote, player) {
  const [firstIndex, start, lastIndex, end] = quote.dataset.place.split(" ").map(Number);
  const phrases = player.transcript.querySelectorAll("span");
  const [startNode, endNode] = [phrases[firstIndex].firstChild, phrases[lastIndex].firstChild];
  getSelection().setBaseAndExtent(startNode, countCodeUnits(startNode, start), endNode, countCodeUnits(endNode, end));
  const { top } = getSelection().getRangeAt(0).getBoundingClientRect();
  player.transcript.scrollTop += top - player.transcript.getBoundingClientRect().top - 30;
  player.playPhrase(phrases[firstIndex]);
}

// Converts a DOM boundary point to an offset in the stored text, clamped to `piece`.
function getOffset(piece, node, nodeOffset) {
  const prefix = document.createRange();
  prefix.selectNodeContents(piece);
  const order = prefix.comparePoint(node, nodeOffset);
  if (order < 0) prefix.collapse(true);
  if (order === 0) prefix.setEnd(node, nodeOffset);
  return Number(piece.dataset.offset) + [...prefix.toString()].length;
}

function countCodeUnits(textNode, codePointCount) {
  return [...textNode.data].slice(0, codePointCount).join("").length;
}
