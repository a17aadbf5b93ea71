"""The guard keeps a program from every provider, and has the fake hosts answer in their place.

Proxy variables bring it the traffic of most programs. Hooks bring it that of Python and Node, also
where a library reads no such variable.
"""

import json
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from cacheproof.conformance.harness.environment import LOOPBACK, no_proxy, redirection
from cacheproof.conformance.harness.guard import authority
from cacheproof.conformance.harness.guard.destinations import Destinations
from cacheproof.conformance.harness.guard.hooks.cacheproof_hook import Hook
from cacheproof.conformance.harness.guard.listener import Listener
from cacheproof.fakes.cache.rulebook import Rulebook

_HOOKS = Path(__file__).parent / "hooks"
_MAX_NAMED = 8


class Guard:
    """It stands in front of the fake hosts at `hosts_url` for as long as its `with` block lasts.

    with Server(host) as server, Guard(host.rulebook, server.url) as guard:
        run_child(command, guard.environment(os.environ))
    """

    def __init__(
        self,
        rulebook: Rulebook,
        hosts_url: str,
        allow: Iterable[str] = (),
        gateways: Iterable[str] = (),
    ) -> None:
        self.destinations = Destinations(rulebook, allow, gateways)
        self._hosts_url = hosts_url

    def __enter__(self) -> Self:
        self._closing = ExitStack()
        self._folder = Path(self._closing.enter_context(TemporaryDirectory(prefix="cacheproof-")))
        self._listener = self._closing.enter_context(Listener(self.destinations, self._hosts_url))
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._listener.shutdown()
        self._closing.close()

    def environment(
        self, inherited: Mapping[str, str], own: Mapping[str, str] | None = None
    ) -> dict[str, str]:
        """A program's whole environment, with the hosts' URLs, dummy keys and the guard.

        `own` may replace the URLs and the keys, but cannot switch the guard off.
        """
        environ = {**inherited, **redirection(self._hosts_url, inherited), **(own or {})}
        url = f"http://127.0.0.1:{self._listener.port}"
        proxies = dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"), url)
        return {
            **environ,
            **proxies,
            "NODE_USE_ENV_PROXY": "1",  # For a recent Node whose launcher replaces NODE_OPTIONS.
            **no_proxy(LOOPBACK, {}),  # An inherited list could name a provider.
            **{name: self._bundle(name, environ) for name in authority.BUNDLES},
            **self._hook_variables(environ, self.destinations.allowed),
        }

    def hook_this_process(self, patch: Callable[[Any, str, Any], None]) -> dict[str, str]:
        """Guard this process, and return the variables that its children need.

        `patch` is called like `setattr`.
        """
        allowed = ["*"]  # Only the providers' hosts are diverted, so that other HTTPS goes by.
        self._closing.callback(Hook(**self._hook_settings(allowed)).install(patch))
        # Behind the user's own proxy, a hook would never see a provider's name.
        direct = no_proxy(self.destinations.provider_domains, os.environ)
        return direct | self._hook_variables(os.environ, allowed)

    def problem(self) -> str | None:
        """Why a verdict cannot be trusted: what was meant for a provider may be model calls."""
        _, unlisted = self._named(self._listener.stopped)
        if unlisted:
            return (
                f"A model call to {unlisted} was stopped, since it could cost money. To have it"
                " answered, list the host under `hosts` in a rules file. To let it by, name the"
                " host in --allow-host, or in the pytest marker's `allow_host`."
            )
        providers, _ = self._named(self._listener.unreadable)
        if not providers:
            return None
        return (
            f"What the program meant to send to {providers} could not be read, and went unjudged."
            " It has to speak HTTP/1.1 and trust the authorities in SSL_CERT_FILE, or take its"
            " base URL from the environment."
        )

    def remarks(self) -> list[str]:
        providers, _ = self._named(self._listener.refused)
        _, others = self._named(self._listener.refused | self._listener.unreadable)
        remarks = []
        if providers:
            remarks.append(f"Requests to {providers} that were no model calls were refused.")
        if others:
            remarks.append(f"HTTPS to {others} was refused. --allow-host lets a host by.")
        return remarks

    def _hook_variables(self, environ: Mapping[str, str], allowed: list[str]) -> dict[str, str]:
        """What to set on top of `environ`, so that Python and Node load the hooks as they start."""
        require = f"--require {json.dumps(str(_HOOKS / 'hook.cjs'), ensure_ascii=False)}"
        return {
            "CACHEPROOF_GUARD": json.dumps(self._hook_settings(allowed)),
            "CACHEPROOF_HOOKS": str(_HOOKS),  # For cacheproof.pth.
            "PYTHONPATH": os.pathsep.join(filter(None, (str(_HOOKS), environ.get("PYTHONPATH")))),
            "NODE_OPTIONS": f"{require} {environ.get('NODE_OPTIONS', '')}".rstrip(),
            authority.NODE_CERTIFICATES: self._bundle(authority.NODE_CERTIFICATES, environ),
        }

    def _hook_settings(self, allowed: list[str]) -> dict[str, Any]:
        return {
            "guard_port": self._listener.port,
            "providers": self.destinations.providers,
            "allowed": allowed,
            "certificate": authority.certificate(),
        }

    def _bundle(self, variable: str, environ: Mapping[str, str]) -> str:
        return authority.write_bundle(variable, environ, self._folder)

    def _named(self, addresses: set[tuple[str, int]]) -> tuple[str, str]:
        """The providers' hosts among `addresses`, and the other hosts, each as a short list."""
        providers: set[str] = set()
        others: set[str] = set()
        for host, port in addresses.copy():
            if self.destinations.is_provider(host, port):
                providers.add(host)
            else:
                others.add(host)
        return ", ".join(sorted(providers)[:_MAX_NAMED]), ", ".join(sorted(others)[:_MAX_NAMED])
