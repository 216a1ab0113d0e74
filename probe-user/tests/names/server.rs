//! An HTTP server on loopback, which serves a folder, records each request and fails on demand.

use std::{
    fs,
    io::{self, BufRead as _, BufReader, Read, Write},
    net::{SocketAddr, TcpListener},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::Duration,
};

use rustls::{ServerConfig, ServerConnection, StreamOwned};

#[derive(Clone, Debug)]
pub enum Fault {
    Status(u16),
    /// Answers 200 with these bytes.
    Body(Vec<u8>),
    Redirect(String),
    /// Sends half of the file, and closes the connection.
    Cut,
    /// Sends half of the file, and then nothing.
    Stall,
    /// Never answers.
    Silence,
    /// Changes the file's last byte.
    Damage,
    /// Sends half of the file, and the rest after a second.
    Slow,
}

#[derive(Default)]
struct State {
    /// The first line and the headers of each request.
    requests: Vec<String>,
    /// A part of a path, its fault, and how many more requests get that.
    faults: Vec<(String, Fault, usize)>,
    slow_answers: usize,
    most_slow_answers: usize,
}

#[derive(Clone)]
pub struct Server {
    pub address: SocketAddr,
    root: PathBuf,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start(root: PathBuf, tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self {
            address: listener.local_addr().unwrap(),
            root,
            state: Arc::default(),
        };
        let handle = server.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (server, tls) = (server.clone(), tls.clone());
                thread::spawn(move || match tls {
                    Some(config) => {
                        let connection = ServerConnection::new(config).unwrap();
                        server.serve(StreamOwned::new(connection, stream))
                    }
                    None => server.serve(stream),
                });
            }
        });
        handle
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }

    /// Replaces the faults with `fault` for the next `times` paths that contain `part`.
    pub fn fail(&self, part: &str, fault: Fault, times: usize) {
        self.state().faults = vec![(part.to_owned(), fault, times)];
    }

    pub fn mend(&self) {
        self.state().faults.clear();
    }

    /// Returns the requests since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state().requests)
    }

    /// Returns how many of the requests since the last call contain `part`.
    pub fn take_count(&self, part: &str) -> usize {
        let requests = self.take_requests();
        requests.iter().filter(|head| head.contains(part)).count()
    }

    /// Returns the most [`Fault::Slow`] answers that were under way at once.
    pub fn most_slow_answers(&self) -> usize {
        self.state().most_slow_answers
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn serve(&self, stream: impl Read + Write) -> io::Result<()> {
        let mut stream = BufReader::new(stream);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if stream.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        self.state().requests.push(head.clone());
        // As a proxy it connects to nothing: it plays the other host itself, and refuses CONNECT.
        let target = head.split(' ').nth(1).unwrap();
        let path = target.trim_start_matches("http://").split_once('/');
        self.answer(path.unwrap_or_default().1, stream.get_mut())
    }

    fn answer(&self, path: &str, stream: &mut (impl Read + Write)) -> io::Result<()> {
        let fault = self
            .state()
            .faults
            .iter_mut()
            .find_map(|(part, fault, times)| {
                *times = times.checked_sub(1).filter(|_| path.contains(&**part))?;
                Some(fault.clone())
            });
        let (status, mut body) = match (&fault, fs::read(self.root.join(path))) {
            (Some(Fault::Silence), _) => return stream.read(&mut [0]).map(drop),
            (Some(Fault::Status(status)), _) => (format!("{status} Fault"), Vec::new()),
            (Some(Fault::Redirect(url)), _) => {
                (format!("302 Found\r\nLocation: {url}"), Vec::new())
            }
            (Some(Fault::Body(body)), _) => ("200 OK".to_owned(), body.clone()),
            (_, Ok(file)) => ("200 OK".to_owned(), file),
            (_, Err(_)) => ("404 Not Found".to_owned(), b"<html>Not Found</html>".into()),
        };
        if let (Some(Fault::Damage), Some(last)) = (&fault, body.last_mut()) {
            *last ^= 1;
        }
        let len = body.len();
        let head =
            format!("HTTP/1.1 {status}\r\nContent-Length: {len}\r\nConnection: close\r\n\r\n");
        stream.write_all(&[head.as_bytes(), &body[..len / 2]].concat())?;
        match fault {
            Some(Fault::Cut) => return Ok(()),
            Some(Fault::Stall) => return stream.read(&mut [0]).map(drop),
            Some(Fault::Slow) => self.pause(),
            _ => {}
        }
        stream.write_all(&body[len / 2..])?;
        stream.flush()
    }

    fn pause(&self) {
        let mut state = self.state();
        state.slow_answers += 1;
        state.most_slow_answers = state.most_slow_answers.max(state.slow_answers);
        drop(state);
        thread::sleep(Duration::from_secs(1));
        self.state().slow_answers -= 1;
    }
}
