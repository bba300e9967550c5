//! A link on loopback between a sender of RTP and its receiver, which drops some of the video.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;

#[derive(Default)]
pub struct Link {
    /// The sender's port. Nothing passes until it is known.
    pub sender: AtomicU16,
    /// While set, no video passes.
    pub is_down: AtomicBool,
    pub packets: AtomicU64,
    pub dropped: AtomicU64,
}

/// Stops on drop.
pub struct Relay {
    /// The port that the receiver is to take for the sender's.
    pub port: u16,
    pub link: Arc<Link>,
}

/// Tells RTP from the STUN, DTLS and RTCP on the same port, as RFC 7983 and RFC 5761 do.
fn is_rtp(packet: &[u8]) -> bool {
    matches!(packet, [128..192, kind, ..] if !(192..224).contains(kind))
}

impl Relay {
    /// One RTP packet in `loss` is dropped, whether it is sent for the first time or again.
    pub fn start(loss: Option<u64>) -> Result<Self> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_read_timeout(Some(Duration::from_millis(100)))?;
        let relay = Self {
            port: socket.local_addr()?.port(),
            link: Arc::default(),
        };
        let link = Arc::downgrade(&relay.link);
        std::thread::spawn(move || {
            let (mut buffer, mut receiver) = ([0; 2048], None);
            while let Some(link) = link.upgrade() {
                let Ok((length, from)) = socket.recv_from(&mut buffer) else {
                    continue;
                };
                let sender = SocketAddr::from((Ipv4Addr::LOCALHOST, link.sender.load(Relaxed)));
                let to = if from == sender {
                    receiver.filter(|_| link.passes(&buffer[..length], loss))
                } else if from.ip().is_loopback() {
                    receiver = Some(from);
                    Some(sender)
                } else {
                    None
                };
                if let Some(to) = to {
                    // A packet that cannot be sent is lost, as on any link.
                    let _ = socket.send_to(&buffer[..length], to);
                }
            }
        });
        Ok(relay)
    }
}

impl Link {
    fn passes(&self, packet: &[u8], loss: Option<u64>) -> bool {
        if !is_rtp(packet) {
            return true;
        }
        let number = self.packets.fetch_add(1, Relaxed) + 1;
        let is_lost = loss.is_some_and(|loss| number.is_multiple_of(loss));
        self.dropped.fetch_add(is_lost.into(), Relaxed);
        !is_lost && !self.is_down.load(Relaxed)
    }
}
