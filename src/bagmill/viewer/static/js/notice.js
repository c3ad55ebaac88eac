// Says what just happened, to the eye and to a screen reader.

const notice = document.querySelector("#notice");
let timer;

export function tell(text, failed = false) {
  notice.textContent = text;
  notice.className = failed ? "failed" : "";
  clearTimeout(timer);
  timer = setTimeout(() => (notice.textContent = ""), failed ? 12000 : 2500);
}

export function complain(error) {
  if (error.name !== "AbortError") tell(error.message, true);
}
