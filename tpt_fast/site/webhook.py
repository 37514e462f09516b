"""One POST of each row."""

import httpx

from tpt_fast import __version__
from tpt_fast.site.outbox import Post, Refused, Undelivered
from tpt_fast.site.plan import WebhookPlan

# These are about the row. Any other, such as 401 or 404, is as true of the next row, and can be mended.
_REFUSALS = 400, 409, 413, 422


class Webhook:
    def __init__(self, plan: WebhookPlan) -> None:
        self.plan = plan
        self._client: httpx.Client | None = None

    def send(self, post: Post) -> None:
        try:
            status = self._post(post.row)
        except (httpx.HTTPError, OSError) as error:
            self.close()
            raise Undelivered(self._describe(error)) from None
        if not httpx.codes.is_success(status):
            answer = f"it answered {status} {httpx.codes.get_reason_phrase(status)}"
            raise Refused(answer) if status in _REFUSALS else Undelivered(answer)

    def tend(self) -> None:
        pass

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def _post(self, row: bytes | None) -> int:
        """Neither a redirect nor a proxy takes it anywhere but the URL."""
        if self._client is None:
            headers = httpx.Headers({"Content-Type": "application/json", "User-Agent": f"tpt-fast/{__version__}"})
            headers.update(self.plan.headers)
            self._client = httpx.Client(
                headers=headers, timeout=self.plan.timeout, verify=self.plan.tls() or True, trust_env=False
            )
        with self._client.stream("POST", self.plan.url.geturl(), content=row) as response:
            return response.status_code  # the body, which may never end, is not read

    def _describe(self, error: Exception) -> str:
        if isinstance(error, httpx.TimeoutException):
            return f"no answer in {self.plan.timeout:g} s"
        return str(error) if isinstance(error, httpx.NetworkError | OSError) else "it gave no HTTP answer"
