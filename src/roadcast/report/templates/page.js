"use strict";

const byId = (id) => document.getElementById(id);
const { figures, controls } = JSON.parse(byId("data").textContent);

// Returns a function that gives one row of an array that was packed into 16 bits, with NaN for missing.
function unpack({ scales, codes }) {
  const bytes = atob(codes);
  const length = bytes.length / 2 / scales.length;
  return (row) =>
    Float64Array.from({ length }, (_, index) => {
      const at = 2 * (row * length + index);
      const code = bytes.charCodeAt(at) + 256 * bytes.charCodeAt(at + 1);
      return code === 65535 ? NaN : code * scales[row];
    });
}

function part(values, index, length) {
  return values.slice(index * length, (index + 1) * length);
}

function connectPicker() {
  const [truths, forecasts] = [unpack(controls.truth), unpack(controls.forecast)];
  const [sensor, lead] = [byId("sensor"), byId("lead")];
  const label = (row) => `${controls.sensors[row].name} (MAE ${+controls.sensors[row].error.toPrecision(3)})`;
  for (const [rank, row] of Object.entries(controls.offers)) {
    sensor.add(new Option(`${rank}: ${label(row)}`, row, false, rank === "median"));
  }
  sensor.append(document.createElement("hr"));
  controls.sensors.forEach((_, row) => sensor.add(new Option(label(row), row)));
  controls.leads.forEach((name, step) => lead.add(new Option(name, step, false, step === controls.leads.length - 1)));
  sensor.onchange = lead.onchange = () => {
    const [truth, forecast] = [truths(+sensor.value), forecasts(+sensor.value)];
    const [point, lower, upper] = [0, 1, 2].map((side) => part(forecast, 3 * lead.value + side, truth.length));
    const ranges = Array.from(lower, (low, at) => [low, upper[at]]);
    // Plotly would fill across a gap, so there the band has no width.
    let held = point.find((value) => !isNaN(value));
    point.forEach((value, at) => (isNaN(value) ? (lower[at] = upper[at] = held) : (held = value)));
    const traces = { y: [lower, upper, truth, point], customdata: [null, null, null, ranges] };
    Plotly.update("days", traces, { "yaxis.autorange": true });
  };
}

function connectReplay() {
  const frames = unpack(controls.replay);
  const east = figures["replay-forecast"].layout.meta;
  const [slider, play] = [byId("frame"), byId("play")];
  const day = { weekday: "short", day: "numeric", month: "short", year: "numeric", timeZone: "UTC" };
  const showTime = () => {
    const [date, time] = controls.frames[slider.value].split(" ");
    byId("clock").value = `${new Date(date).toLocaleDateString("en-GB", day)}, ${time.slice(0, 5)}`;
  };
  const show = () => {
    const frame = frames(+slider.value);
    showTime();
    ["replay-forecast", "replay-truth"].forEach((name, side) => {
      const values = part(frame, side, frame.length / 2);
      const rings = values.map((value, at) => (isNaN(value) ? east[at] : NaN));
      const dots = values.map((value, at) => (isNaN(value) ? NaN : east[at]));
      Plotly.restyle(name, { x: [rings, dots], "marker.color": ["white", values] }, [0, 1]);
    });
  };
  let timer = null;
  const advance = () => {
    slider.value = (+slider.value + 1) % controls.frames.length;
    show();
    timer = setTimeout(advance, 12000 / Math.max(controls.frames.length, 24));
  };
  play.onclick = () => {
    play.textContent = timer === null ? "Pause" : "Play";
    if (timer === null) return advance();
    clearTimeout(timer);
    timer = null;
  };
  slider.max = controls.frames.length - 1;
  slider.value = controls.frame;
  slider.oninput = show;
  showTime();
}

async function drawAll() {
  const isTouch = matchMedia("(pointer: coarse)").matches;
  for (const [name, { data, layout }] of Object.entries(figures)) {
    if (isTouch) layout.dragmode = false; // A finger on a figure must still scroll the page.
    if (layout.yaxis.scaleanchor && byId(name).clientWidth < 400) {
      layout.height = 360;
      byId(name).style.height = `${layout.height}px`;
    }
    await Plotly.newPlot(name, data, layout, { responsive: true, displayModeBar: false, showTips: false });
    if (name === "days") connectPicker();
    if (name === "replay-truth") connectReplay();
    await new Promise((resume) => setTimeout(resume)); // The top of the page can be read while the rest is drawn.
  }
  document.body.dataset.ready = "";
}

for (const button of document.querySelectorAll(".save button")) {
  const { figure, format } = button.dataset;
  button.onclick = () => Plotly.downloadImage(byId(figure), { format, filename: figure, scale: format === "png" ? 3 : 1 });
}
drawAll();
