//! The ports of one endpoint, and the threads behind them.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};

use mio::net::TcpListener;
use mio::{Interest, Poll, Waker};
use parking_lot::Mutex;
use slotwise_core::{Error, ErrorKind, Result};
use slotwise_router::NodeId;

use super::event_loop::{EventLoop, LISTENER, MAILBOX};
use crate::backend::{Backend, Nodes};
use crate::host::{Host, PortMap, Setup};
use crate::mailbox::Mailbox;

/// Lua, and the conversion of its nested tables, need more than a thread gets by default.
const STACK_BYTES: usize = 16 << 20;

/// What the nodes of an endpoint share.
pub struct Ports {
    setup: Arc<Setup>,
    ip: IpAddr,
    nodes: Nodes,
    /// `None` once the endpoint has stopped.
    ports: Mutex<Option<Vec<Port>>>,
}

struct Port {
    /// `None` for a plain cache.
    node: Option<NodeId>,
    backend: Arc<dyn Backend>,
    address: SocketAddr,
    mailbox: Arc<Mailbox>,
    thread: JoinHandle<()>,
}

fn id_of(backend: &dyn Backend) -> Option<NodeId> {
    backend.member().map(|member| member.id())
}

impl Ports {
    pub fn new(nodes: Nodes, ip: IpAddr, setup: Setup) -> Arc<Self> {
        Arc::new(Self { setup: Arc::new(setup), ip, nodes, ports: Mutex::new(Some(Vec::new())) })
    }

    /// Opens a port for each node that has none: consecutive ones from `first`, or free ones for 0.
    pub fn open(self: &Arc<Self>, first: u16) -> Result<()> {
        let mut nodes = (self.nodes)();
        // Held throughout, so that no node tells a client of a port before all are open.
        let mut ports = self.ports.lock();
        let Some(ports) = &mut *ports else { return Ok(()) };
        // The thread of a removed node ends by itself.
        ports.retain(|port| !port.thread.is_finished());
        nodes.retain(|node| ports.iter().all(|port| port.node != id_of(&**node)));
        if first > 0 && usize::from(first) + nodes.len() > 1 << 16 {
            let message = format!("{} ports from {first} would pass port 65535", nodes.len());
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let numbers =
            (0..nodes.len() as u16).map(|index| if first == 0 { 0 } else { first + index });
        let listeners = numbers.map(|number| self.bind(number)).collect::<Result<Vec<_>>>()?;
        for (backend, listener) in nodes.into_iter().zip(listeners) {
            ports.push(self.serve(backend, listener)?);
        }
        Ok(())
    }

    fn bind(&self, port: u16) -> Result<TcpListener> {
        let address = SocketAddr::new(self.ip, port);
        TcpListener::bind(address).map_err(|error| {
            let message = match error.kind() {
                io::ErrorKind::AddrInUse => format!(
                    "cannot listen on {address}: the port is in use. Stop what uses it, or choose other ports"
                ),
                _ => format!("cannot listen on {address}: {error}"),
            };
            Error::with_source(ErrorKind::Io, message, error)
        })
    }

    fn serve(
        self: &Arc<Self>,
        backend: Arc<dyn Backend>,
        mut listener: TcpListener,
    ) -> io::Result<Port> {
        let (poll, address, node) = (Poll::new()?, listener.local_addr()?, id_of(&*backend));
        poll.registry().register(&mut listener, LISTENER, Interest::READABLE)?;
        let mailbox = Mailbox::new(Waker::new(poll.registry(), MAILBOX)?);
        let (served, own, ports) = (Arc::clone(&backend), Arc::clone(&mailbox), Arc::clone(self));
        let run = move || {
            let setup = Arc::clone(&ports.setup);
            EventLoop::new(poll, listener).run(Host::new(
                served,
                own,
                Box::new(ports),
                setup,
                address,
            ));
        };
        let thread = thread::Builder::new().name(format!("slotwise:{}", address.port()));
        Ok(Port {
            node,
            backend,
            address,
            mailbox,
            thread: thread.stack_size(STACK_BYTES).spawn(run)?,
        })
    }

    /// Each present node that has a port, with its address.
    pub fn addresses(self: &Arc<Self>) -> Vec<(Option<NodeId>, SocketAddr)> {
        // A node that cannot be given a port is left out.
        _ = self.open(0);
        let address = |node| self.find(|port| (port.node == node).then_some((node, port.address)));
        (self.nodes)().iter().filter_map(|node| address(id_of(&**node))).collect()
    }

    fn find<T>(&self, select: impl Fn(&Port) -> Option<T>) -> Option<T> {
        self.ports.lock().iter().flatten().find_map(select)
    }

    /// Closes every port and connection, and waits for the threads to end.
    pub fn stop(&self) {
        let mut ports = self.ports.lock().take().unwrap_or_default();
        ports.retain(|port| port.mailbox.stop());
        for port in ports {
            _ = port.thread.join();
        }
    }
}

impl PortMap for Arc<Ports> {
    fn port_of(&self, node: NodeId) -> Result<u16> {
        let find = || self.find(|port| (port.node == Some(node)).then_some(port.address.port()));
        // A node that joined after the start is given a free port now.
        if find().is_none() {
            self.open(0)?;
        }
        Ok(find().unwrap_or(0))
    }

    fn audience(&self) -> Vec<(Arc<dyn Backend>, Arc<Mailbox>)> {
        let ports = self.ports.lock();
        let listening =
            ports.iter().flatten().filter(|port| port.mailbox.has_subscribers.load(SeqCst));
        listening.map(|port| (Arc::clone(&port.backend), Arc::clone(&port.mailbox))).collect()
    }

    fn node_at(&self, number: u16) -> Option<Arc<dyn Backend>> {
        self.find(|port| (port.address.port() == number).then(|| Arc::clone(&port.backend)))
    }
}
