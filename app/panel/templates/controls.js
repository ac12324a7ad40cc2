// The browser's half of Stop, Go and the target's fields; controls.py is the other.

const RECONNECT_TIME = 1000; // [ms]

const controls = document.getElementById("controls");
const stopButton = document.getElementById("stop");
const goButton = document.getElementById("go");
const target = document.getElementById("target");
const verdict = document.getElementById("verdict");
const inputs = [...target.querySelectorAll("input")];

let socket;
let serial = 0; // Counts this page's entries, so that an answer to an older one can be dropped.

function connected() {
  return socket.readyState === WebSocket.OPEN;
}

function send(message) {
  if (connected()) socket.send(JSON.stringify(message));
}

function sendEntry(go) {
  if (!connected()) return;
  serial += 1;
  send({ type: "Entry", fields: inputs.map((input) => input.value), serial, go });
}

function stop() {
  send({ type: "Halt" });
}

function showVerdict(text, refused) {
  verdict.textContent = text;
  verdict.classList.toggle("refused", refused);
  goButton.disabled = refused;
}

function showAnswer(answer) {
  if (answer.serial !== serial) return;
  const markerMoved = inputs.some((input, axis) => input.value !== answer.fields[axis]);
  if (markerMoved) {
    const typing = document.hasFocus() && inputs.includes(document.activeElement);
    if (typing) return;
    inputs.forEach((input, axis) => (input.value = answer.fields[axis]));
  }
  target.hidden = !answer.steerable;
  showVerdict(answer.verdict, answer.refused);
}

function connect() {
  serial = 0;
  socket = new WebSocket(`ws://${location.host}/controls`);
  socket.onmessage = (event) => showAnswer(JSON.parse(event.data));
  socket.onclose = () => {
    showVerdict("Not connected: Stop and Go do not reach the arm.", true);
    document.activeElement.blur(); // The next run's target must be able to fill the fields.
    setTimeout(connect, RECONNECT_TIME);
  };
}

// Pinching, or a phone's keyboard, shows only a part of the page. The bar stays in that part.
function followViewport() {
  const { offsetLeft, offsetTop, scale } = visualViewport;
  controls.style.transform = `translate(${offsetLeft}px, ${offsetTop}px) scale(${1 / scale})`;
}

// The window's capture phase comes before any element that could swallow the key.
addEventListener("keydown", (event) => event.key === "Escape" && stop(), { capture: true });
// A hurried press may slide off the button, and never become a click.
stopButton.addEventListener("pointerdown", stop);
stopButton.addEventListener("click", stop);
goButton.addEventListener("click", () => sendEntry(true));

target.addEventListener("input", () => {
  // The last verdict was on other text. The server checks every Go in any case.
  if (connected()) showVerdict("", false);
  sendEntry(false);
});
// If the marker was moved while these fields had the focus, this brings it back to them.
target.addEventListener("focusout", () => sendEntry(false));
// viser would move its camera on the arrow keys, and on the e of 1e-1.
target.addEventListener("keydown", (event) => event.stopPropagation());
// Dragging the marker fills the fields, which it may not do while one has the focus.
document
  .getElementById("root")
  .addEventListener("pointerdown", () => document.activeElement.blur(), { capture: true });

visualViewport.addEventListener("resize", followViewport);
visualViewport.addEventListener("scroll", followViewport);
connect();
