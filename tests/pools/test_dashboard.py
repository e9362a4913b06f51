"""The dashboard of a real pool, over HTTP and in Chromium."""

import contextlib
import hashlib
import http.client
import resource
import socket
import ssl
from urllib.parse import urlencode, urlsplit

import pytest
from prometheus_client.parser import text_string_to_metric_families
from selenium.webdriver import ActionChains, Keys

from agent import membership
from fallow.wire import api, machine, tls
from manager.authority import Authority
from tests.browser import Browser, needs_browser
from tests.lab import ALWAYS, until

MARKUP = "<img/src=x/onerror=alert(1)>&amp;'"
MACHINE = "<b>pc"
PRIVATE = ("/machines", f"/machine?{urlencode({'name': MACHINE})}", "/queue", "/history", "/jobs/1", "/jobs/1.0")
PRIVATE += ("/jobs?id=2.0", "/jobs/3.0", "/share")
TOTALS = ("/", "/charts", "/charts?by=day", "/charts?by=term")


@pytest.fixture(scope="module")
def pool(shared_lab):
    """Job 1.0 runs, 2.0 waits and 3.0 is held."""
    lab = shared_lab
    lab.start_manager("ALL_DEBUG = D_COMMAND\n")
    lab.pc = lab.agent(MACHINE, f'{ALWAYS}Room = "{MARKUP}"\nSTARTD_ATTRS = Room\n')
    lab.ada = lab.student("ada")
    named = f"batch_name = {MARKUP}\narguments = {MARKUP}{'w' * 300}\nenvironment = KEY=hush\n"
    lab.ada.submit("sleep 600", named)
    lab.ada.submit("true", f'{named}requirements = Room == "not {MARKUP}"')
    lab.ada.submit("true", f"{named}requirements = false")
    lab.ada.ask(api.ACT, api.Action(api.Verb.HOLD, api.Selection((api.JobRange(3),)), MARKUP))
    until(lambda: lab.ada.jobs(1)[0].activity)
    lab.token = {"Authorization": f"Bearer {lab.ada.login.token}"}
    lab.site = f"https://127.0.0.1:{lab.port}"
    return lab


@pytest.fixture(scope="module")
def browser(pool):
    with Browser(pool.computer("browser").folder) as browser:
        yield browser


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def careless():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def fetch(port, path, headers=None, body=None, context=None, name=None):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.connect()
        connection.sock = (context or careless()).wrap_socket(connection.sock, server_hostname=name)
        fingerprint = hashlib.sha256(connection.sock.getpeercert(binary_form=True)).hexdigest()
        connection.request("GET" if body is None else "POST", path, body, headers or {})
        response = connection.getresponse()
        response.text, response.fingerprint = response.read().decode(), fingerprint
        return response


def follow(link):
    parts = urlsplit(link.strip())
    return fetch(parts.port, f"{parts.path}?{parts.query}")


def cookie_from(response):
    return {"Cookie": response.headers["Set-Cookie"].partition(";")[0]}


@contextlib.contextmanager
def settings(pool, more):
    path = pool.manager.folder / "fallow.conf"

    def use(text):
        times = pool.manager.said.count("Read the configuration again")
        path.write_text(text)
        pool.manager.process.send_signal(1)
        until(lambda: pool.manager.said.count("Read the configuration again") > times)

    use((before := path.read_text()) + more)
    yield
    use(before)


def test_only_totals_can_be_public_and_only_if_the_admin_says_so(pool):
    def statuses(*paths):
        return {fetch(pool.port, path).status for path in paths}

    assert statuses(*TOTALS, "/metrics", *PRIVATE) == {401}
    with settings(pool, "DASHBOARD_PUBLIC_TOTALS = True\n"):
        assert (statuses(*TOTALS, "/metrics"), statuses(*PRIVATE)) == ({200}, {401})
        public = "".join(fetch(pool.port, path).text for path in (*TOTALS, "/metrics"))
        assert [name for name in ("ada", "onerror", "b&gt;pc", "job.sh") if name in public] == []
    assert statuses("/") == {401}


def test_a_link_works_once_and_its_session_opens_only_pages(pool):
    told = pool.ada.run("fallow", "dashboard", "2.0")
    first, second = follow(told.stdout), follow(told.stdout)
    assert (first.status, first.headers["Location"], second.status) == (303, "/jobs/2.0", 401)
    assert "has been used" in second.text
    assert first.fingerprint in told.stderr
    assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(first.headers["Set-Cookie"].split("; "))
    page = fetch(pool.port, "/jobs/2.0", cookie := cookie_from(first))
    assert (page.status, page.headers["Cache-Control"]) == (200, "no-store")
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none';")
    assert fetch(pool.port, api.WHO_AM_I.path, cookie, b"\x80").status == 401
    assert fetch(pool.port, "/sign-out", cookie | {"Sec-Fetch-Site": "cross-site"}, b"").status == 403
    assert fetch(pool.port, "/sign-out", cookie, b"").status == 303
    assert fetch(pool.port, "/queue", cookie).status == 401
    assert "GET /sign-in/link" in pool.manager.said
    assert told.stdout.partition("code=")[2][:48] not in pool.manager.said


def test_what_is_no_login_string_is_refused_with_the_cause(pool):
    unknown = f"fallow-login:pool:1/{'0' * 64}/{'0' * 48}"
    for body, status, cause in (
        (b"\xff=\xff", 401, "not a whole login string"),
        (urlencode({"string": pool.invitation}), 401, "fallow-agent join"),
        (urlencode({"string": unknown}), 401, "may have been revoked"),
        ("string=" + "x" * 20_000, 413, "far too long"),
    ):
        response = fetch(pool.port, "/sign-in", body=body)
        assert (response.status, cause in response.text) == (status, True)


def test_odd_addresses_get_a_page_and_never_a_failure(pool):
    for path in ("/jobs/%ff", "/queue?user=%ff%00", "/machine?name=%ed%a0%80", "/?%ff=%&live", "/sign-in/link?to=%0a"):
        for headers in (pool.token, {"Cookie": f"__Host-fallow-{pool.port}=\xff;;="}):
            response = fetch(pool.port, path, headers)
            assert (response.status < 500, "</html>" in response.text) == (True, True)


def test_a_bad_setting_stops_a_manager_from_starting(pool):
    config = f"NETWORK_INTERFACE = 127.0.0.1\nCOLLECTOR_PORT = {free_port()}\nTERM_STARTS = 09-31\n"
    (other := pool.computer("other", config)).run("fallow-manager", "init")
    assert "TERM_STARTS" in other.run("fallow-manager", "run", status=1).stderr


def test_metrics_count_the_pool(pool):
    families = text_string_to_metric_families(fetch(pool.port, "/metrics", pool.token).text)
    values = {(each.name, each.labels.get("state")): each.value for family in families for each in family.samples}
    assert [values["fallow_jobs", state] for state in ("running", "idle", "held", "finished")] == [1, 1, 1, 0]
    assert [values["fallow_cpus", state] for state in ("working", "free")] == [1, 1]
    assert (values["fallow_machines", "working"], values["fallow_wasted_cpu_seconds_total", None]) == (1, 0)


def test_only_who_asks_for_the_fixed_name_is_asked_for_a_certificate(pool):
    folder = pool.pc.folder / "agent"
    (context := membership.credentials(folder, membership.membership(folder))).check_hostname = False
    path = machine.FILE_PATH.format(cluster=1, proc=0, number=1, digest="0" * 64)
    names = tls.MANAGER_NAME, "pool.example.org", None
    assert [fetch(pool.port, path, context=context, name=name).status for name in names] == [403, 401, 401]


def test_the_port_copes_with_greetings_in_pieces_silence_and_plain_http(pool):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = tls.trusting(pool.ada.login.authority).wrap_bio(incoming, outgoing, server_hostname=tls.MANAGER_NAME)
    with contextlib.ExitStack() as stack:
        slow, _, plain = (stack.enter_context(socket.create_connection(("127.0.0.1", pool.port), 20)) for _ in "abc")
        with pytest.raises(ssl.SSLWantReadError):
            client.do_handshake()
        slow.sendall(outgoing.read(3))
        plain.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert b"Begin the address with https://" in plain.recv(1000)
        slow.sendall(outgoing.read())
        while client.version() is None:
            assert incoming.write(slow.recv(1 << 16))
            with contextlib.suppress(ssl.SSLWantReadError):
                client.do_handshake()
    assert client.getpeercert()["subjectAltName"] == (("DNS", tls.MANAGER_NAME),)


def test_browsers_get_the_admins_certificate_while_the_parts_keep_the_pools(pool, tmp_path):
    Authority.create(tmp_path)
    issuer = Authority(tmp_path)
    as_browser = {"context": tls.trusting(issuer.certificate), "name": "dashboard.fallow.invalid"}
    with pytest.raises(ssl.SSLCertVerificationError):
        fetch(pool.port, "/sign-in", **as_browser)
    with settings(pool, f"DASHBOARD_CERTIFICATE = {issuer.dashboard_certificate()}\n"):
        assert fetch(pool.port, "/sign-in", **as_browser).status == 200
        assert "fingerprint" not in pool.ada.run("fallow", "dashboard").stderr


@needs_browser
def test_every_page_fits_shows_markup_as_text_and_loads_nothing_from_elsewhere(pool, browser):
    browser.get(pool.ada.run("fallow", "dashboard").stdout.strip())
    assert "1 of 2 CPUs is running jobs" in browser.text
    texts, backgrounds = {}, set()
    for path in (*TOTALS, *PRIVATE):
        browser.get(pool.site + path)
        for size in ((360, "dark"), (1600, "light")):
            browser.resize(*size)
            assert not browser.overflows, (path, size)
            backgrounds.add(browser.one("body").value_of_css_property("background-color"))
        assert browser.all("script, main img, h1 b") == []
        assert "hush" not in browser.page_source
        loaded = browser.execute_script("return performance.getEntriesByType('resource').map(each => each.name)")
        assert {name.rpartition("/")[0] for name in loaded} == {f"{pool.site}/static"}
        texts[path] = browser.text
    assert len(backgrounds) == 2
    assert [entry for entry in browser.get_log("browser") if entry["level"] in ("SEVERE", "WARNING")] == []
    for path in ("/machines", "/queue", "/jobs/1", "/jobs?id=2.0", "/jobs/3.0"):
        assert MARKUP[:-1] in texts[path]
    assert f"Started on {MACHINE}." in texts["/jobs/1.0"]
    assert "no machine meets its requirements" in texts["/jobs?id=2.0"]


@needs_browser
def test_by_keyboard_one_signs_in_finds_a_job_and_signs_out(pool, browser):
    def press(name, *keys):
        """Tab to the control with this name, and type."""
        for _ in range(40):
            ActionChains(browser).send_keys(Keys.TAB).perform()
            if (focused := browser.switch_to.active_element).accessible_name.startswith(name):
                assert focused.value_of_css_property("outline-style") == "solid"
                return focused.send_keys(*keys, Keys.ENTER)
        pytest.fail(f"Tab never reaches {name}")

    string = pool.manager.run("fallow-manager", "token", "bob").stdout.strip()
    browser.execute_cdp_cmd("Network.clearBrowserCookies", {})
    browser.get(f"{pool.site}/queue?user=ada")
    press("Or paste", string)
    until(lambda: browser.current_url == f"{pool.site}/queue?user=ada" and "queue" in browser.title)
    press("Job number", "3.0")
    until(lambda: browser.title.startswith("Job 3.0"))
    assert "Why it is held" in browser.text
    press("Sign out")
    until(lambda: browser.title.startswith("Sign in"))
    assert browser.get_cookies() == []

    press("Or paste", string)
    until(lambda: browser.title.startswith("Overview"))
    pool.manager.run("fallow-manager", "token", "bob", "--revoke")
    browser.refresh()
    assert browser.title.startswith("Sign in")


def test_a_personal_pool_has_a_dashboard(pool):
    alone = pool.computer("alone")
    link = alone.run("fallow", "dashboard").stdout
    assert fetch(urlsplit(link).port, "/share", cookie_from(follow(link))).status == 200
    alone.run("fallow", "pool", "stop")


def test_health_is_false_while_the_manager_cannot_write(pool):
    """Last, since the manager stays unwell for some seconds. Small files can still be made, but no commit."""
    assert fetch(pool.port, "/health").text == "ok\n"
    until(lambda: fetch(pool.port, "/health").status == 200 and "<g><title>" in fetch(pool.port, "/", pool.token).text)
    resource.prlimit(pool.manager.process.pid, resource.RLIMIT_FSIZE, (16 << 10, resource.RLIM_INFINITY))
    until(lambda: fetch(pool.port, "/health").status == 503)
    assert fetch(pool.port, "/queue", pool.token).status == 200
