"""The server of a site's page. A site without one needs no web library, so those are imported late."""

import logging
import threading
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from tpt_fast.site.plan import PagePlan, SitePlan
from tpt_fast.site.reloading import Reloader

if TYPE_CHECKING:
    from tpt_fast.site.running import Site

_LAST_ANSWERS_SECONDS = 5.0


def check_port(page: PagePlan | None) -> None:
    """So that one in use is refused before a model loads."""
    if page:
        from tpt_fast.serve.web.server import bound_socket

        with bound_socket(page.host, page.port):
            pass


class PageHost:
    """Made before the site runs. It serves, on a thread of its own, wherever the plan in force says."""

    def __init__(self, site: "Site", reloader: Reloader) -> None:
        from tpt_fast.site.web.journal import Journal

        self.url: str | None = None
        self._site, self._reloader, self._journal = site, reloader, Journal()
        self._page: PagePlan | None = None
        self._serving = ExitStack()
        site.subscribe(self._journal)

    def apply(self, plan: SitePlan) -> bool:
        """As `Site.apply`. If either the page or the site refuses the plan, both go on as before."""
        try:
            self._move_to(plan.page)
            return self._site.apply(plan)
        except Exception:
            self._move_to(self._site.plan.page)
            raise

    def __enter__(self) -> Self:
        self._move_to(self._site.plan.page)
        return self

    def __exit__(self, *_: object) -> None:
        self._move_to(None)

    def _move_to(self, page: PagePlan | None) -> None:
        if page == self._page:
            return
        self._serving.close()  # first, as the new one may want the same port
        self._page = self.url = None
        if page:
            from tpt_fast.serve.web.server import Server, bound_socket
            from tpt_fast.site.web.app import create_app

            app = create_app(self._site, self._journal, self._reloader, page.token)
            server = Server(app, self._serving.enter_context(bound_socket(page.host, page.port)))
            thread = threading.Thread(target=server.run, name="tpt-fast-page", daemon=True)
            thread.start()
            self._serving.callback(thread.join, _LAST_ANSWERS_SECONDS)
            self._serving.callback(server.stop)
            self._page, self.url = page, server.url
            logging.getLogger("tpt_fast").warning("The page is at %s", server.url)
