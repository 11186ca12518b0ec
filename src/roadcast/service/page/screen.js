// The operator's screen: joins the feed to the map, the lists and the detail.

import { chosen, find, remember } from "choice";
import { since } from "clock";
import { showDetail } from "detail";
import { byId, setText } from "dom";
import { follow } from "feed";
import { Listing } from "listing";
import { contents } from "lists";
import { SensorMap } from "map";
import { showCondition, showHealth } from "status";

const LOW_MAP = 350; // Pixels. A strip of a few carriageways leaves its room to the detail.
const listings = Object.fromEntries(["alerts", "routes", "jams", "silent"].map((id) => [id, new Listing(id, lookAt)]));
let [network, map, worstRoute, drawn] = [null, null, null, {}];

// Until the operator chooses, the detail follows the route at the top of the list.
function choice() {
  const { lead, sensor, route } = chosen();
  return { lead: Math.min(lead, network?.leads.length ?? lead), sensor, route: sensor === null ? (route ?? worstRoute) : null };
}

function choose(changes) {
  remember(changes);
  byId("not-found").value = "";
  poll();
}

function lookAt(place) {
  choose(place);
  markChoice();
  map.reveal();
  byId("detail").scrollIntoView({ block: "nearest" });
}

function markChoice(alerts = []) {
  const { sensor, route } = choice();
  const warned = alerts.filter(({ status }) => status === "open").flatMap(({ sensors }) => sensors);
  map.mark([network.sensors.indexOf(sensor)], network.routes.find(({ name }) => name === route)?.sensors, warned);
}

function onNetwork(next) {
  [network, worstRoute, drawn] = [next, next.routes[0]?.name ?? null, {}];
  if (map) map.load(network.map, network.is_speed);
  else map = makeMap();
  byId("lead").max = network.leads.length;
  byId("lead").value = choice().lead;
  byId("middle").classList.toggle("low", network.map.layout.height < LOW_MAP);
  byId("routes").hidden = !network.routes.length;
  byId(network.routes.length ? "silent" : "routes").before(byId("jams"));
  setText(byId("jams").querySelector("h2"), `Likeliest new ${network.peak.spells}`);
  byId("ids").replaceChildren(...[...network.routes.map(({ name }) => name), ...network.sensors].map((name) => new Option(name, name)));
  setText(byId("reach"), `+${network.leads.at(-1)}`);
  setText(byId("legend"), `A crossed sensor is silent, and a red glow is an alert. ${network.caption}`);
}

function makeMap() {
  const made = new SensorMap(byId("map"), network.map, network.is_speed);
  made.zoomsOnWheel = () => document.documentElement.scrollHeight <= innerHeight;
  made.onPick = ({ sensor }) => choose({ sensor: network.sensors[sensor], route: null });
  byId("network").querySelector(".heading").append(made.buttons);
  return made;
}

// Drawing is slow, and most polls bring nothing new.
function ifChanged(part, inputs, draw) {
  const text = JSON.stringify(inputs);
  if (drawn[part] !== text) draw();
  drawn[part] = text;
}

function onState(state) {
  const now = choice();
  document.querySelector("main").hidden = false;
  byId("login").hidden = true;
  showCondition(state.condition);
  showHealth(state, network);
  const lists = contents(state, network, now);
  for (const [id, content] of Object.entries(lists)) listings[id].show(content);
  const what = now.lead ? `Forecast ${network.quantity} in ${network.leads[now.lead - 1]}` : `Measured ${network.quantity}`;
  setText(byId("shown"), state.time ? `${what}, ${since(state.time, state.issued)}` : "No readings yet");
  ifChanged("detail", [state.detail, now], () => showDetail(state.detail, network, now));
  ifChanged("map", [state.values, state.lists?.alerts, now], () => {
    markChoice(state.lists?.alerts);
    map.show(state.values ?? []);
  });
  worstRoute = lists.routes.rows[0]?.key ?? worstRoute;
  if (choice().route !== now.route) poll();
}

function onLocked(hasToken) {
  byId("login").hidden = false;
  showCondition({ level: network || hasToken ? "alarm" : "locked", words: hasToken ? "Wrong token" : "Locked" });
}

function onLost(answered, reason) {
  const last = answered ? `Nothing here has changed since ${new Date(answered).toLocaleTimeString("en-GB")} on this computer’s clock.` : "";
  showCondition({ level: "alarm", words: "No contact with the service", advice: `${reason} ${last}`.trim() });
}

function search(event) {
  event.preventDefault();
  if (!byId("find").value.trim()) return;
  const { choice: place, problem } = find(byId("find").value, network);
  if (place) lookAt(place);
  else byId("not-found").value = problem;
}

const poll = follow({ choice, onNetwork, onState, onLocked, onLost });
byId("lead").addEventListener("input", () => choose({ lead: Number(byId("lead").value) }));
byId("search").addEventListener("submit", search);
byId("find").addEventListener("change", search);
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value);
  poll();
});
addEventListener("hashchange", () => {
  byId("lead").value = choice().lead;
  poll();
});
