//! A SeaweedFS of the test's own, with the bucket `data`, and `curl` as a second client of it.

use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use bobbin_tests::{Job, Mode, Outcome, Process, Sandbox, eventually};

pub(super) const KEY: &str = "AKIDOFTHISTEST";
pub(super) const SECRET: &str = "a-secret-that-no-log-may-hold";
const SERVICES: [&str; 4] = ["master", "volume", "filer", "s3"];
/// It can't be told to take port 0. So it gets a loopback address that nothing else binds, and the
/// numbers of ports that the test holds on the usual one.
const IP: [u8; 4] = [127, 0, 0, 83];

pub(super) struct Server<'a> {
    sandbox: &'a Sandbox,
    pub(super) address: SocketAddr,
    /// Its certificate is signed by `ca.pem`.
    pub(super) tls_address: SocketAddr,
    /// It makes these outside its folder.
    sockets: Vec<String>,
    process: Process,
    _ports: [TcpListener; 9],
}

impl<'a> Server<'a> {
    pub(super) fn start(sandbox: &'a Sandbox) -> Self {
        sandbox.shell(
            "mkdir ../weed
             new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
             $new -subj /CN=ca -keyout ca.key -out ca.pem
             $new -subj /CN=s3 -keyout ../weed/s3.key -out ../weed/s3.pem -CA ca.pem -CAkey ca.key \
                 -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.83",
        );
        let _ports = [(); 9].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let addresses =
            _ports.each_ref().map(|it| SocketAddr::from((IP, it.local_addr().unwrap().port())));
        let (mut command, mut sockets) = (sandbox.command("weed"), Vec::new());
        command.current_dir(sandbox.root().join("weed")).args(
            "server -dir=. -ip=127.0.0.83 -ip.bind=127.0.0.83 -master.telemetry=false \
             -master.peers=none -master.volumeSizeLimitMB=256 -volume.max=100 \
             -volume.preStopSeconds=0 -filer.localSocket=filer.sock -s3 -s3.port.iceberg=0 \
             -s3.localSocket=s3.sock -s3.cert.file=s3.pem -s3.key.file=s3.key"
                .split_whitespace(),
        );
        for (service, pair) in SERVICES.iter().zip(addresses.chunks(2)) {
            let (port, grpc) = (pair[0].port(), pair[1].port());
            command
                .args([format!("-{service}.port={port}"), format!("-{service}.port.grpc={grpc}")]);
            sockets.push(format!("/tmp/seaweedfs-{service}-grpc-{grpc}.sock"));
        }
        let (address, tls_address) = (addresses[6], addresses[8]);
        command.arg(format!("-s3.port.https={}", tls_address.port()));
        command.envs([("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", SECRET)]);
        let process = Process::spawn(command);
        let server = Self { sandbox, address, tls_address, sockets, process, _ports };
        // The bucket, and then an object, which needs a volume.
        for (path, text) in [("", ""), ("/ready", "yes")] {
            eventually(|| match server.curl(path, &["-X", "PUT", "--data", text]).code {
                0 => Ok(()),
                _ => Err(format!("{:?}", server.process)),
            });
        }
        server
    }

    fn curl(&self, path: &str, args: &[&str]) -> Outcome {
        let mut curl = self.sandbox.command("curl");
        curl.args(["--silent", "--fail-with-body", "--aws-sigv4", "aws:amz:us-east-1:s3"]);
        curl.args([
            "-H",
            "x-amz-content-sha256:UNSIGNED-PAYLOAD",
            "-u",
            &format!("{KEY}:{SECRET}"),
        ]);
        curl.args(args).arg(format!("http://{}/data{path}", self.address));
        Process::spawn(curl).finish()
    }

    /// `key` is percent-encoded, and may hold a range like `[1-9]`.
    pub(super) fn put(&self, key: &str, text: &str) {
        let args =
            ["--parallel", "-X", "PUT", "-H", "Content-Type: text/plain", "--data-binary", text];
        self.curl(&format!("/{key}"), &args).success();
    }

    pub(super) fn get(&self, key: &str) -> String {
        self.curl(&format!("/{key}"), &[]).success().to_owned()
    }

    /// Copies a file of the working folder to the key of its name.
    pub(super) fn upload(&self, file: &str) {
        let key = file.replace('%', "%25").replace('=', "%3D").replace(' ', "%20");
        self.curl(&format!("/{key}"), &["--upload-file", file]).success();
    }

    /// Copies a top folder into the working folder.
    pub(super) fn download(&self, folder: &str) {
        for key in self.names(folder).iter().map(|name| format!("{folder}/{name}")) {
            self.curl(&format!("/{key}"), &["--create-dirs", "--output", &key]).success();
        }
    }

    fn keys_of(&self, query: &str) -> Vec<String> {
        let answer = self.curl(query, &[]);
        let keys = answer.success().split("<Key>").skip(1);
        keys.map(|rest| rest.split('<').next().unwrap().to_owned()).collect()
    }

    /// The first thousand keys in a top folder, without its name.
    pub(super) fn names(&self, folder: &str) -> Vec<String> {
        let keys = self.keys_of(&format!("?list-type=2&prefix={folder}%2F"));
        let mut names: Vec<_> = keys.iter().map(|key| key[folder.len() + 1..].to_owned()).collect();
        names.sort();
        names
    }

    /// The keys of the uploads that are neither completed nor aborted.
    pub(super) fn open_uploads(&self) -> Vec<String> {
        self.keys_of("?uploads=")
    }

    /// The job's command, in the environment of a user of this server.
    pub(super) fn command(&self, job: &Job) -> Command {
        let (mut command, endpoint) = (job.command(), format!("http://{}", self.address));
        command.envs([
            ("AWS_ACCESS_KEY_ID", KEY),
            ("AWS_SECRET_ACCESS_KEY", SECRET),
            ("AWS_ENDPOINT_URL", &endpoint),
            ("AWS_METADATA_ENDPOINT", &endpoint),
            ("AWS_ALLOW_HTTP", "true"),
        ]);
        command
    }

    #[track_caller]
    pub(super) fn run(&self, job: &Job) -> Outcome {
        Process::spawn(self.command(job)).finish()
    }

    /// Runs a step of the scenario `store` without a cluster, with these changes to its variables.
    #[track_caller]
    pub(super) fn step_with(&self, args: &[&str], variables: &[(&str, &str)]) -> Outcome {
        let job = self.sandbox.scenario(["store"].iter().chain(args).copied()).mode(Mode::Local);
        let mut command = self.command(&job);
        command.envs(variables.iter().copied());
        Process::spawn(command).finish()
    }

    #[track_caller]
    pub(super) fn step(&self, args: &[&str]) -> Outcome {
        self.step_with(args, &[])
    }
}

impl Drop for Server<'_> {
    fn drop(&mut self) {
        for socket in &self.sockets {
            // It may not have come so far.
            let _ = std::fs::remove_file(socket);
        }
    }
}
