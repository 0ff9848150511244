//! The ports of one endpoint, and the threads behind them.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use mio::net::TcpListener;
use mio::{Interest, Poll, Waker};
use parking_lot::Mutex;
use slotwise_core::{Error, ErrorKind, Result};
use slotwise_router::NodeId;

use super::event_loop::{EventLoop, LISTENER, STOP};
use crate::backend::{Backend, Nodes};
use crate::command::{Host, PortMap};

/// What the nodes of an endpoint share.
pub struct Ports {
    password: Option<String>,
    read_only: bool,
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
    stop: Waker,
    thread: JoinHandle<()>,
}

fn id_of(backend: &dyn Backend) -> Option<NodeId> {
    backend.member().map(|member| member.id())
}

impl Ports {
    pub fn new(nodes: Nodes, ip: IpAddr, password: Option<String>, read_only: bool) -> Arc<Self> {
        Arc::new(Self { password, read_only, ip, nodes, ports: Mutex::new(Some(Vec::new())) })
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
        let stop = Waker::new(poll.registry(), STOP)?;
        let host = Host {
            password: self.password.clone(),
            read_only: self.read_only,
            ..Host::new(Arc::clone(&backend), Box::new(Arc::clone(self)), address)
        };
        let thread = thread::Builder::new()
            .name(format!("slotwise:{}", address.port()))
            .spawn(move || EventLoop::new(poll, listener, host).run())?;
        Ok(Port { node, backend, address, stop, thread })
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
        ports.retain(|port| port.stop.wake().is_ok());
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

    fn node_at(&self, number: u16) -> Option<Arc<dyn Backend>> {
        self.find(|port| (port.address.port() == number).then(|| Arc::clone(&port.backend)))
    }
}
