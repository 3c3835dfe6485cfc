"""Drives Debian's Chromium by its DevTools protocol, over a pair of pipes."""

import fcntl
import json
import os
import select
import subprocess
import tempfile
from pathlib import Path

FLAGS = [
    "--headless",
    "--no-sandbox",  # CI runs as root
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, "ArrowRight": 39}


class Browser:
    def __enter__(self):
        self.profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        their_input, self.to = os.pipe()
        self.source, their_output = os.pipe()

        def connect():  # Chromium reads descriptor 3 and writes 4
            for number, copy in enumerate([fcntl.fcntl(end, fcntl.F_DUPFD, 10) for end in (their_input, their_output)]):
                os.dup2(copy, 3 + number)

        command = [os.environ.get("CHROMIUM", "chromium"), *FLAGS, f"--user-data-dir={self.profile.name}"]
        self.process = subprocess.Popen(command, preexec_fn=connect, close_fds=False, stderr=subprocess.DEVNULL)
        os.close(their_input)
        os.close(their_output)
        self.unread, self.calls, self.session, self.events = b"", 0, {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Page", "Runtime", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)
        return self

    def __exit__(self, *_):
        os.close(self.to)  # which ends it
        self.process.wait()
        os.close(self.source)
        self.profile.cleanup()

    def receive(self):
        while b"\0" not in self.unread:
            more = os.read(self.source, 1 << 20) if select.select([self.source], [], [], 300)[0] else b""
            if not more:
                self.process.kill()
                raise RuntimeError("Chromium has ended, or does not answer")
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def call(self, method, **params):
        self.calls += 1
        with open(self.to, "wb", closefd=False) as pipe:
            pipe.write(json.dumps({"id": self.calls, "method": method, "params": params, **self.session}).encode())
            pipe.write(b"\0")
        while (message := self.receive()).get("id") != self.calls:
            pass
        if "error" in message:
            raise RuntimeError(message["error"])
        return message["result"]

    def seen(self, method):
        """The events of one kind since the page was opened."""
        return [event["params"] for event in self.events if event["method"] == method]

    def run(self, code, *arguments):
        """The value of JavaScript in the page. With arguments, the code is a function."""
        expression = f"({code})(...{json.dumps(arguments)})" if arguments else code
        answer = self.call("Runtime.evaluate", expression=expression, awaitPromise=True, returnByValue=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(answer["exceptionDetails"])
        return answer["result"].get("value")

    def wait(self, condition):
        self.run(f"""(async () => {{
            for (const start = Date.now(); !({condition}); await new Promise((go) => setTimeout(go, 5)))
                if (Date.now() - start > 200000) throw new Error({json.dumps("never came: " + condition)});
        }})()""")

    def open(self, path):
        """Returns when the page is ready, or has said why not."""
        self.events = []
        self.call("Page.navigate", url=Path(path).resolve().as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()
        self.wait("!document.querySelector('#note').textContent.startsWith('Loading')")

    def text(self, selector):
        return self.run("(selector) => document.querySelector(selector).textContent", selector)

    def fill(self, **fields):
        for name, value in fields.items():
            self.run("(id, value) => { document.getElementById(id).value = value; }", name, value)

    def finish(self):
        self.wait("document.querySelector('#output').ariaBusy !== 'true'")
        return self.text("#output")

    def write(self, prompt, temperature=0, tokens=60):
        self.fill(prompt=prompt, temperature=temperature, tokens=tokens)
        self.run("document.querySelector('#write').click()")
        return self.finish()

    def press(self, key, shift=False):
        event = {"key": key, "windowsVirtualKeyCode": KEY_CODES[key], "modifiers": 8 * shift}
        for kind in ("keyDown", "keyUp"):
            self.call("Input.dispatchKeyEvent", type=kind, **event)

    def middle(self, selector, index=0):
        box = self.run("(s, i) => document.querySelectorAll(s)[i].getBoundingClientRect().toJSON()", selector, index)
        return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}

    def hover(self, selector, index=0):
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **self.middle(selector, index))

    def tap(self, selector, index=0):
        self.call("Input.dispatchTouchEvent", type="touchStart", touchPoints=[self.middle(selector, index)])
        self.call("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def screen(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
        self.call("Emulation.setDeviceMetricsOverride", **size)
