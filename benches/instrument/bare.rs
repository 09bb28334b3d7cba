//! The floor: a loop over epoll that makes no record, reads no answer and times no request.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use anyhow::{Result, anyhow, ensure};
use bytes::BytesMut;
use mio::{Events, Interest, Poll, Token};
use rustix::thread::{CpuSet, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};

use crate::pairs::Sample;

pub struct Protocol<'a> {
    pub port: u16,
    /// Sent on each connection first, and answered one by one.
    pub greetings: Vec<BytesMut>,
    /// Builds a request from a random number.
    pub request: &'a (dyn Fn(u64, &mut BytesMut) + Sync),
    /// How every answer ends.
    pub ending: &'a [u8],
    /// How every answer to a request begins, unless it is an error or finds nothing.
    pub beginning: &'a [u8],
}

pub fn run(cpu: &str, protocol: &Protocol, clients: u64, operations: u64) -> Result<Sample> {
    let mut cpus = CpuSet::new();
    cpus.set(cpu.parse()?);
    let pinned = || {
        sched_setaffinity(None, &cpus)?;
        drive(protocol, clients, operations)
    };
    std::thread::scope(|scope| scope.spawn(pinned).join())
        .map_err(|_| anyhow!("the loop panicked"))?
}

fn connect(protocol: &Protocol) -> Result<mio::net::TcpStream> {
    let mut socket = TcpStream::connect(("127.0.0.1", protocol.port))?;
    socket.set_nodelay(true)?;
    for greeting in &protocol.greetings {
        socket.write_all(greeting)?;
        let mut answer = Vec::new();
        while !answer.ends_with(protocol.ending) {
            let mut byte = [0];
            socket.read_exact(&mut byte)?;
            answer.extend(byte);
        }
    }
    socket.set_nonblocking(true)?;
    Ok(mio::net::TcpStream::from_std(socket))
}

fn drive(protocol: &Protocol, clients: u64, operations: u64) -> Result<Sample> {
    let mut poll = Poll::new()?;
    let mut sockets = (0..clients).map(|_| connect(protocol)).collect::<Result<Vec<_>>>()?;
    let mut request = BytesMut::new();
    let mut random = 1729u64;
    let mut send = |socket: &mut mio::net::TcpStream| {
        random = random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        request.clear();
        (protocol.request)(random >> 1, &mut request);
        socket.write_all(&request)
    };
    let cpu_us = || {
        let time = clock_gettime(ClockId::ThreadCPUTime);
        time.tv_sec as f64 * 1e6 + time.tv_nsec as f64 / 1e3
    };
    let cpu_before = cpu_us();
    let started = Instant::now();
    for (place, socket) in sockets.iter_mut().enumerate() {
        poll.registry().register(socket, Token(place), Interest::READABLE)?;
        send(socket)?;
    }
    let mut events = Events::with_capacity(sockets.len());
    let mut answer = [0; 4096];
    let mut answered = 0;
    while answered < operations {
        poll.poll(&mut events, None)?;
        for event in &events {
            let socket = &mut sockets[event.token().0];
            let length = socket.read(&mut answer)?;
            let answer = &answer[..length];
            ensure!(
                answer.starts_with(protocol.beginning) && answer.ends_with(protocol.ending),
                "the bare loop got {}",
                answer.escape_ascii()
            );
            answered += 1;
            if answered + clients <= operations {
                send(socket)?;
            }
        }
    }
    Ok(Sample {
        per_second: operations as f64 / started.elapsed().as_secs_f64(),
        cpu_us: (cpu_us() - cpu_before) / operations as f64,
        p50_us: None,
    })
}
