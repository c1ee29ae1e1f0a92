// Submits the upload form with a progress bar and the relative paths of a selected directory's files.

import { stillHere } from "../accounts/presence.js";

const form = document.querySelector("#upload");
const progressBar = form.querySelector("progress");
const button = form.querySelector("button");
const sizeError = form.querySelector("#too-large");
const uploadError = form.querySelector("#upload-error");

/** Replaces the fields with `invalidFields`, but keeps the file inputs, whose selection cannot be rendered. */
function showFieldErrors(invalidFields) {
  for (const input of form.querySelectorAll("[type=file]")) {
    invalidFields.querySelector(`[name=${input.name}]`).replaceWith(input);
  }
  form.querySelector("#fields").replaceWith(invalidFields);
  form.querySelector("#fields .error, #fields .errorlist")?.scrollIntoView({ block: "center" });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const { loose, folder, paths } = form.elements;
  const files = [...loose.files, ...folder.files];
  const byteCount = files.reduce((sum, file) => sum + file.size, 0);
  sizeError.hidden = byteCount < form.dataset.maxBytes && files.length < form.dataset.maxFiles;
  uploadError.hidden = true;
  if (!sizeError.hidden) return;
  paths.value = [...folder.files].map((file) => file.webkitRelativePath).join("\n");

  const request = new XMLHttpRequest();
  request.upload.onprogress = ({ loaded, total }) => {
    progressBar.value = loaded / total;
    stillHere(); // A large upload can exceed the idle timeout.
  };
  request.onloadend = () => {
    progressBar.hidden = true;
    button.disabled = false;
    const invalidFields = request.response && request.response.querySelector("#fields");
    if (request.status !== 200) uploadError.hidden = false;
    else if (invalidFields) showFieldErrors(invalidFields);
    else location.href = request.responseURL;
  };
  request.open("POST", location.href);
  request.responseType = "document";
  request.send(new FormData(form));
  progressBar.hidden = false;
  button.disabled = true;
});
