//! A UDP socket that reads a few datagrams at a time.
//!
//! quinn offers 32 buffers to each read, and a burst fills each with 64 KiB of joined datagrams. Those
//! 2 MB would stay resident for good, and are more than a core's own cache holds.

use std::io::{self, IoSliceMut};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use quinn::udp::{RecvMeta, Transmit};
use quinn::{AsyncUdpSocket, UdpPoller};

use crate::limits::READ_BUFFERS;

#[derive(Debug)]
pub(crate) struct Frugal(pub(crate) Arc<dyn AsyncUdpSocket>);

impl AsyncUdpSocket for Frugal {
    fn poll_recv(
        &self,
        context: &mut Context<'_>,
        buffers: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        let used = buffers.len().min(READ_BUFFERS);
        self.0.poll_recv(context, &mut buffers[..used], &mut meta[..used])
    }

    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        self.0.clone().create_io_poller()
    }

    fn try_send(&self, transmit: &Transmit<'_>) -> io::Result<()> {
        self.0.try_send(transmit)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }

    fn max_transmit_segments(&self) -> usize {
        self.0.max_transmit_segments()
    }

    fn max_receive_segments(&self) -> usize {
        self.0.max_receive_segments()
    }

    fn may_fragment(&self) -> bool {
        self.0.may_fragment()
    }
}
