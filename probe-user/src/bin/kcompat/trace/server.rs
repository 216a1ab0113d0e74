//! The HTTP server for the metrics. Each client gets a thread, so a slow one blocks nothing else.

use std::{
    collections::VecDeque,
    io::{BufRead as _, BufReader, Read as _, Write as _},
    net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Weak},
    thread,
    time::Duration,
};

use anyhow::{Context as _, Result};
use kcompat_trace::live::metrics::{CONTENT_TYPE, Exposition};

/// Past this many connections, the oldest is closed.
const MAX_CLIENTS: usize = 16;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: u64 = 16 << 10;

/// Binds `address`. A port without a host is bound on loopback.
pub fn listen(address: &str) -> Result<TcpListener> {
    let bound = match address.trim_start_matches(':').parse::<u16>() {
        Ok(port) => TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port))),
        Err(_) => TcpListener::bind(address),
    };
    bound.with_context(|| format!("cannot serve metrics on {address}; give a free port, or an address such as 0.0.0.0:9879"))
}

pub fn serve(listener: TcpListener, metrics: Exposition) {
    thread::spawn(move || {
        let mut clients = VecDeque::<Weak<TcpStream>>::new();
        for stream in listener.incoming() {
            let Ok(stream) = stream.map(Arc::new) else {
                // Out of descriptors, most likely.
                thread::sleep(Duration::from_millis(100));
                continue;
            };
            clients.retain(|client| client.strong_count() > 0);
            if clients.len() >= MAX_CLIENTS
                && let Some(oldest) = clients.pop_front().and_then(|client| client.upgrade())
            {
                let _ = oldest.shutdown(Shutdown::Both);
            }
            clients.push_back(Arc::downgrade(&stream));
            let metrics = metrics.clone();
            // If the client disconnects or no thread can be started, only that request is lost.
            let _ = thread::Builder::new().spawn(move || answer(&stream, &metrics));
        }
    });
}

fn answer(mut stream: &TcpStream, metrics: &Exposition) -> Result<()> {
    stream.set_read_timeout(Some(CLIENT_TIMEOUT))?;
    stream.set_write_timeout(Some(CLIENT_TIMEOUT))?;
    let mut lines = BufReader::new(stream.take(MAX_REQUEST_BYTES)).lines();
    let request = lines.next().context("no request")??;
    while !lines.next().transpose()?.unwrap_or_default().is_empty() {}
    let mut words = request.split([' ', '?']);
    let (method, path) = (words.next(), words.next());
    let (status, body) = match (method, path) {
        (Some("GET" | "HEAD"), Some("/metrics" | "/")) => ("200 OK", metrics.render()?),
        (Some("GET" | "HEAD"), _) => ("404 Not Found", "the metrics are at /metrics\n".to_owned()),
        _ => ("405 Method Not Allowed", String::new()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {CONTENT_TYPE}; charset=utf-8\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
        body.len()
    );
    Ok(stream.write_all((head + if method == Some("HEAD") { "" } else { &body }).as_bytes())?)
}

#[cfg(test)]
mod tests {
    use kcompat_trace::live::metrics::Metrics;

    use super::*;

    #[test]
    fn a_bare_port_is_on_loopback_and_silent_clients_keep_nobody_out() {
        let listener = listen("0").unwrap();
        let address = listener.local_addr().unwrap();
        assert!(address.ip().is_loopback());
        serve(listener, Metrics::new().unwrap().exposition());
        let silent: Vec<_> = (0..3 * MAX_CLIENTS)
            .map(|_| TcpStream::connect(address).unwrap())
            .collect();
        let get = |path: &str| {
            let mut client = TcpStream::connect(address).unwrap();
            write!(client, "GET {path} HTTP/1.1\r\nHost: x\r\n\r\n").unwrap();
            std::io::read_to_string(client).unwrap()
        };
        assert!(
            get("/metrics").contains("kcompat_lost_total{cause=\"ring-full\",probe=\"mad\"} 0")
        );
        assert!(get("/other").starts_with("HTTP/1.1 404"));
        assert_eq!(
            (&silent[0]).read(&mut [0]).unwrap(),
            0,
            "the oldest is still open"
        );
        assert!(
            listen(&address.to_string())
                .unwrap_err()
                .to_string()
                .contains("free port")
        );
    }
}
