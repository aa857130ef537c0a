// Small helpers for the document. Text is only ever set as text, never as HTML.

export const $ = (selector, root = document) => root.querySelector(selector);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Leaves unchanged text alone, which keeps a selection and spares screen readers a repeat. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

export function setSlider(slider, value, max, text) {
  Object.assign(slider, { max, value });
  slider.style.setProperty("--share", max > 0 ? value / max : 0);
  slider.setAttribute("aria-valuetext", text);
}

export function checkRadio(group, value) {
  for (const radio of group.querySelectorAll("input")) radio.checked = radio.value === `${value}`;
}

export function paint(canvas, image) {
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
}

/** A message over the picture, which stays until it is closed. */
export function notice(text, className = "error") {
  const close = element("button", { className: "small" }, "Close");
  const row = element("div", { className: `row ${className}` }, element("p", {}, text), close);
  close.onclick = () => row.remove();
  $("#notices").append(row);
  return row;
}

export const percent = (share) => `${Math.round(share * 100)}%`;
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
