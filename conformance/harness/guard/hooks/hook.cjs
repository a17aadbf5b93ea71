// Sends Node's connections to the guard, whatever library makes them.
// cacheproof_hook.py is its twin.
"use strict";

const net = require("net");

const POST = /^POST( \/\S* HTTP\/1\.1\r\n[^]*?\r\n\r\n)/;
const TO_LOOPBACK = /\nhost: (127\.0\.0\.1|localhost)[:\r]/i;

if (process.env.CACHEPROOF_GUARD) install(JSON.parse(process.env.CACHEPROOF_GUARD));

function install({ guard_port, providers, allowed }) {
  function diverts(host, port) {
    if (providers.some(([hosts, ports]) => fits(host, hosts) && fits(port, ports))) return true;
    return port === "443" && !allowed.some((glob) => fits(host, glob));
  }

  // Node 22 calls NODE_USE_ENV_PROXY experimental at every start, and the user has not asked for it.
  const emit = process.emit;
  process.emit = function (event, ...details) {
    if (event === "warning" && details[0]?.code === "UNDICI-EHPA") return false;
    return emit.call(this, event, ...details);
  };

  const diverted = new WeakSet();
  const connect = net.Socket.prototype.connect;
  net.Socket.prototype.connect = function (...given) {
    // The forms are (options), (port, host) and (path). net.connect passes its own in one array.
    const list = Array.isArray(given[0]) ? given[0] : given;
    const [first, second] = list;
    const options =
      typeof first === "object"
        ? first
        : { port: first, host: typeof second === "string" ? second : undefined };
    const host = (options?.host || "localhost").toLowerCase().replace(/\.$/, "");
    if (!options || options.path || !diverts(host, String(options.port))) {
      return connect.apply(this, given);
    }
    diverted.add(this);
    const toGuard = { ...options, host: "127.0.0.1", port: guard_port };
    return connect.call(this, toGuard, list.find((each) => typeof each === "function"));
  };

  // A pipe, such as standard output, is a socket too, but has no port.
  function goesBy(socket) {
    if (socket.connecting) return !diverted.has(socket);
    return socket.remotePort && socket.remotePort !== guard_port;
  }

  // On a connection that goes by, a model call shows only as it is written. The guard may stop it.
  for (const name of ["_write", "_writev"]) {
    const write = net.Socket.prototype[name];
    net.Socket.prototype[name] = function (...given) {
      const head = headOf(name === "_write" ? given[0] : given[0][0].chunk);
      if (!head || TO_LOOPBACK.test(head) || !goesBy(this)) return write.apply(this, given);
      const done = given[given.length - 1];
      ask(guard_port, head, (objection) =>
        objection ? done(new Error(objection)) : write.apply(this, given),
      );
    };
  }
}

// The head of a POST, without that word.
function headOf(chunk) {
  if (chunk.slice(0, 4).toString() !== "POST") return undefined;
  return POST.exec(chunk.toString("latin1"))?.[1];
}

function ask(guard_port, head, then) {
  let objection = "";
  net
    .connect(guard_port, "127.0.0.1")
    .on("data", (text) => (objection += text))
    .on("error", () => {}) // A program may outlive the guard.
    .on("close", () => then(objection))
    .write(`ASK${head}`, "latin1");
}

// As Python's fnmatch: * is any text, ? any character, and brackets hold a set of characters.
function fits(text, glob) {
  const pattern = glob
    .replace(/[.+^$(){}|\\]/g, "\\$&")
    .replace(/\?/g, ".")
    .replace(/\*/g, ".*")
    .replace(/\[!/g, "[^");
  return new RegExp(`^${pattern}$`).test(text);
}
