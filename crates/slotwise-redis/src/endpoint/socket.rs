//! A client's socket, with or without TLS. No call waits.

use std::io::{self, Read, Write};

use mio::net::TcpStream;

use crate::host::Setup;

pub struct Socket {
    pub tcp: TcpStream,
    #[cfg(feature = "tls")]
    tls: Option<Box<rustls::ServerConnection>>,
}

#[cfg(not(feature = "tls"))]
impl Socket {
    pub fn new(tcp: TcpStream, _: &Setup) -> io::Result<Self> {
        Ok(Self { tcp })
    }

    pub fn is_encrypted(&self) -> bool {
        false
    }

    pub fn is_handshaking(&self) -> bool {
        false
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.tcp.read(buffer)
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.tcp.write(bytes)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    pub fn say_goodbye(&mut self) {}
}

#[cfg(feature = "tls")]
impl Socket {
    pub fn new(tcp: TcpStream, setup: &Setup) -> io::Result<Self> {
        let tls = setup.tls.clone().map(rustls::ServerConnection::new).transpose();
        Ok(Self { tcp, tls: tls.map_err(io::Error::other)?.map(Box::new) })
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    pub fn is_handshaking(&self) -> bool {
        self.tls.as_ref().is_some_and(|tls| tls.is_handshaking())
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        /// A client that sends records with nothing in them must not keep the others waiting.
        const MOST_READS: usize = 16;

        let Some(tls) = &mut self.tls else { return self.tcp.read(buffer) };
        for _ in 0..MOST_READS {
            match tls.reader().read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                // Most clients hang up without a word.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(0),
                read => return read,
            }
            tls.read_tls(&mut self.tcp)?;
            if let Err(error) = tls.process_new_packets() {
                // The alert tells the client why.
                _ = tls.write_tls(&mut self.tcp);
                return Err(io::Error::other(error));
            }
        }
        Err(io::ErrorKind::Interrupted.into())
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.flush()?;
        let Some(tls) = &mut self.tls else { return self.tcp.write(bytes) };
        Some(tls.writer().write(bytes)?)
            .filter(|&len| len > 0)
            .ok_or(io::ErrorKind::WouldBlock.into())
    }

    /// Sends what has been encrypted.
    pub fn flush(&mut self) -> io::Result<()> {
        while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
            tls.write_tls(&mut self.tcp)?;
        }
        Ok(())
    }

    pub fn say_goodbye(&mut self) {
        self.tls.iter_mut().for_each(|tls| tls.send_close_notify());
        _ = self.flush();
    }
}
