//! TLS, proxies, passwords, and downloads side by side.

use std::{process::Command, sync::Arc};

use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject as _},
};

use crate::{
    common::{KCOMPAT, Run},
    mirror::{GA, Mirror},
    server::{Fault, Server},
    tools::shell,
};

/// Returns a command that reads Ubuntu 22.04's indexes anew from `url`, and then its kernel.
fn from_mirror(mirror: &Mirror, url: &str) -> Command {
    let mut command = mirror.command("kernels -k ubuntu:22.04 --refresh");
    command.env("KCOMPAT_MIRROR_UBUNTU", url);
    command
}

#[test]
fn https_trusts_the_systems_certificates_and_never_falls_back_to_http() {
    let mirror = Mirror::with_jammy();
    let script = "for name in server other; do
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=$name \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
            -keyout $name.key -out $name.pem
    done";
    shell(&mirror.sandbox, script);
    let certificate = CertificateDer::from_pem_slice(&mirror.sandbox.read("server.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_slice(&mirror.sandbox.read("server.key")).unwrap();
    #[allow(deprecated, reason = "ring is the only provider that is built")]
    let config = ServerConfig::builder().with_no_client_auth();
    let config = config.with_single_cert(vec![certificate], key).unwrap();
    let server = Server::start(mirror.sandbox.path("www"), Some(Arc::new(config)));
    let trusting = |file: &str| {
        let mut command = from_mirror(&mirror, &format!("https://{}/ubuntu", server.address));
        Run::of(
            command
                .env("SSL_CERT_FILE", file)
                .env_remove("SSL_CERT_DIR"),
        )
    };
    (trusting("other.pem").assert_status(2)).assert_stderr_has("invalid peer certificate");
    assert_eq!(server.take_count("GET"), 0);
    trusting("server.pem")
        .assert_status(0)
        .assert_stdout_has(GA);

    let plain = mirror.server.url("ubuntu/dists/jammy/InRelease");
    server.fail("jammy/InRelease", Fault::Redirect(plain), 1);
    (trusting("server.pem").assert_status(2)).assert_stderr_has("it leads to plain HTTP");
    assert_eq!(mirror.server.take_count("GET"), 0);
}

#[test]
fn any_other_host_is_asked_through_the_proxy() {
    let mirror = Mirror::with_jammy();
    let host = format!("localhost:{}", mirror.server.address.port());
    for kept in ["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY"] {
        let mut command = from_mirror(&mirror, &format!("http://{host}/ubuntu/"));
        for variable in ["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY"] {
            command.env_remove(variable);
        }
        Run::of(command.env(kept, mirror.proxy.url(""))).assert_status(0);
        assert!(
            mirror.proxy.take_count(&format!("GET http://{host}/")) >= 3,
            "{kept}"
        );
    }
    Run::of(&mut from_mirror(&mirror, &format!("https://{host}/ubuntu")))
        .assert_status(2)
        .assert_stderr_has("proxy");
    assert!(mirror.proxy.take_count(&format!("CONNECT {host}")) > 0);
    assert_eq!(mirror.server.take_count("GET"), 0);
}

#[test]
fn a_mirrors_password_goes_to_it_alone() {
    let mirror = Mirror::with_jammy();
    let url = format!("http://me:s%40cret@{}/ubuntu", mirror.server.address);
    let elsewhere = Server::start(mirror.sandbox.path("www"), None);
    let moved = elsewhere.url("ubuntu/dists/jammy/InRelease");
    mirror
        .server
        .fail("jammy/InRelease", Fault::Redirect(moved), 1);
    let verbose = Run::of(from_mirror(&mirror, &url).arg("--verbose")).assert_status(0);
    let requests = mirror.server.take_requests();
    // That is `me:s@cret`.
    let is_authorised = |head: &String| head.contains("Basic bWU6c0BjcmV0");
    assert!(
        requests.len() > 3 && requests.iter().all(is_authorised),
        "{requests:?}"
    );
    let [redirected] = &elsewhere.take_requests()[..] else {
        panic!("not one request");
    };
    assert!(
        redirected.contains("kcompat/") && !redirected.contains("Basic"),
        "{redirected}"
    );

    let listed = Run::of(from_mirror(&mirror, &url).args(["--available", "--format", "json"]));
    mirror.server.fail("InRelease", Fault::Status(401), 1);
    let refused = Run::of(&mut from_mirror(&mirror, &url)).assert_stderr_has("401");
    for run in [verbose, listed.assert_stdout_has("/ubuntu/pool/"), refused] {
        assert!(!format!("{run:?}").contains("cret"), "{run:?}");
    }
    shell(&mirror.sandbox, "! grep -r -e s%40cret -e s@cret ../cache");
}

#[test]
fn packages_come_side_by_side_with_a_bar_for_each_on_a_terminal() {
    let mirror = Mirror::with_jammy();
    mirror.server.fail(".deb", Fault::Slow, usize::MAX);
    let mut script = Command::new("script");
    for (name, value) in mirror.command("").get_envs() {
        match value {
            Some(value) => script.env(name, value),
            None => script.env_remove(name),
        };
    }
    let line = format!("stty cols 160 rows 40; '{KCOMPAT}' kernels -k ubuntu:22.04");
    script.args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    Run::of(script.env("TERM", "xterm"))
        .assert_status(0)
        .assert_stdout_has(&format!("linux-image-{GA}_"))
        .assert_stdout_has(&format!("linux-modules-extra-{GA}_"));
    assert_eq!(mirror.server.most_slow_answers(), 3);
}

#[test]
fn debians_archive_is_the_one_in_apts_sources() {
    let mirror = Mirror::new();
    let (url, sandbox) = (mirror.server.url("from-apt"), &mirror.sandbox);
    let sources = format!("deb {url} trixie main\ndeb {url} trixie-updates main\n");
    let sources = sandbox.write("sources.list", sources);
    let config = format!(
        r#"Dir::Etc::SourceList "{}"; Dir::Etc::SourceParts "-";"#,
        sources.display()
    );
    let mut command = mirror.command("kernels -k debian:12 --offline");
    command.env("APT_CONFIG", sandbox.write("apt.conf", config));
    Run::of(command.env_remove("KCOMPAT_MIRROR_DEBIAN"))
        .assert_status(2)
        .assert_stderr_has(&format!(
            "{url}/dists/bookworm/InRelease is not in the cache"
        ));
}
