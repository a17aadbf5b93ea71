// Sends Node's connections to the guard, whatever library makes them.
// cacheproof_hook.py is its twin.
"use strict";

const net = require("net");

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
    const toGuard = { ...options, host: "127.0.0.1", port: guard_port };
    return connect.call(this, toGuard, list.find((each) => typeof each === "function"));
  };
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
