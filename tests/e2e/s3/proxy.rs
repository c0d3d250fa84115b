//! An HTTP server that passes on, spoils or answers each request, as a test decides.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

pub(super) enum Fate {
    Pass,
    /// The server does it, but only half of its answer arrives.
    Cut,
    /// It is passed on once the test releases it.
    Hold,
    Answer(u16, String),
}

pub(super) struct Proxy {
    pub(super) url: String,
    /// The head of each request.
    seen: Arc<Mutex<Vec<String>>>,
    released: Arc<OnceLock<()>>,
}

impl Proxy {
    /// `decide` is given a request's first line, and how many have had the same before it.
    pub(super) fn start(server: SocketAddr, decide: fn(&str, usize) -> Fate) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let seen = Arc::<Mutex<Vec<String>>>::default();
        let released = Arc::<OnceLock<()>>::default();
        let shared = (seen.clone(), released.clone());
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (seen, released) = shared.clone();
                thread::spawn(move || serve(&client, server, decide, &seen, &released));
            }
        });
        Self { url, seen, released }
    }

    pub(super) fn release(&self) {
        self.released.get_or_init(|| ());
    }

    pub(super) fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

fn serve(
    mut client: &TcpStream,
    server: SocketAddr,
    decide: fn(&str, usize) -> Fate,
    seen: &Mutex<Vec<String>>,
    released: &OnceLock<()>,
) -> io::Result<()> {
    let mut input = BufReader::new(client);
    let (head, length) = read_head(&mut input)?;
    let mut body = vec![0; length.unwrap_or(0) as usize];
    input.read_exact(&mut body)?;
    let (line, fields) = head.split_once("\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    let fate = {
        let mut seen = seen.lock().unwrap();
        let earlier = seen.iter().filter(|other| other.starts_with(line)).count();
        seen.push(head.clone());
        decide(line, earlier)
    };
    if let Fate::Answer(status, text) = &fate {
        let fields = format!("connection: close\r\ncontent-length: {}", text.len());
        return write!(client, "HTTP/1.1 {status} Mock\r\n{fields}\r\n\r\n{text}");
    }
    if matches!(fate, Fate::Hold) {
        released.wait();
    }
    let mut server = TcpStream::connect(server)?;
    server.write_all(format!("{line}\r\nconnection: close\r\n{fields}").as_bytes())?;
    server.write_all(&body)?;
    // Now and then SeaweedFS sends a whole answer and then does not hang up.
    let mut server = BufReader::new(server);
    let (head, length) = read_head(&mut server)?;
    let mut answer = head.into_bytes();
    server.take(length.unwrap_or(u64::MAX)).read_to_end(&mut answer)?;
    client.write_all(&answer[..answer.len() / if matches!(fate, Fate::Cut) { 2 } else { 1 }])
}

/// A message's head, and the length of its body if it gives one.
fn read_head(input: &mut impl BufRead) -> io::Result<(String, Option<u64>)> {
    let mut head = String::new();
    while input.read_line(&mut head)? > 2 {}
    let fields = head.to_lowercase();
    let length = fields.lines().find_map(|line| line.strip_prefix("content-length: "));
    Ok((head, length.map(|length| length.parse().unwrap())))
}
