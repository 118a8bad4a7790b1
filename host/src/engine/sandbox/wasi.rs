//! The imports that a plugin gets: the log, and a WASI in which nothing is real.
//!
//! wasmtime-wasi would bring real sleeps and a tokio runtime. The linker is built for each plugin
//! from its own import names, so any WASI 0.2 release links.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{
    Component, ComponentNamedList, ComponentType, Lift, Linker, LinkerInstance, Lower, Resource,
    ResourceType,
};
use wasmtime::{Result, StoreContextMut};

use super::contract::Interface;
use super::environment::{Datetime, Environment};
use super::guest::{Guest, charge};
use crate::base::diagnostic::{Code, Error};
use crate::base::text::printable;

const MAX_WRITE_BYTES: u64 = 64 << 10;
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// Streams, pollables and all other resources are this one type. A timer's holds its id, and
/// every other holds 0.
struct StubResource;
type Handle = Resource<StubResource>;

fn handle() -> Handle {
    Resource::new_own(0)
}

#[derive(ComponentType, Lower)]
#[component(variant)]
enum StreamError {
    #[component(name = "last-operation-failed")]
    #[expect(dead_code, reason = "the type must match WASI's")]
    Failed(Handle),
    #[component(name = "closed")]
    Closed,
}

type Streamed<T> = std::result::Result<T, StreamError>;

pub(super) fn linker_for(component: &Component) -> Result<Linker<Guest>> {
    let engine = component.engine();
    let mut linker = Linker::<Guest>::new(engine);
    for (import, item) in component.component_type().imports(engine) {
        let ComponentItem::ComponentInstance(interface) = item.ty else {
            continue;
        };
        let mut instance = linker.instance(import)?;
        for (name, item) in interface.exports(engine) {
            match item.ty {
                ComponentItem::Resource(_) => {
                    instance.resource(
                        name,
                        ResourceType::host::<StubResource>(),
                        |mut store, id| {
                            store.data_mut().environment.clock.drop_timer(id);
                            charge(&mut store, 0)
                        },
                    )?;
                }
                ComponentItem::ComponentFunc(_) => {
                    Import { instance: &mut instance, name }.define(import)?
                }
                _ => {}
            }
        }
    }
    Ok(linker)
}

struct Import<'a, 'b> {
    instance: &'a mut LinkerInstance<'b, Guest>,
    name: &'a str,
}

impl Import<'_, '_> {
    fn define(self, import: &str) -> Result<()> {
        let interface = import.split_once('@').map_or(import, |(interface, _)| interface);
        let function = self.name.trim_start_matches("[method]");
        match (interface.trim_start_matches("wasi:"), function) {
            (_, "write") if Interface::Log.is(import) => self.wrap(|store, (line,): (String,)| {
                write_log(store, line.as_bytes())?;
                store.data_mut().log.write(b"\n");
                Ok(())
            }),
            // Left undefined, so that linking fails and names it.
            _ if !import.starts_with("wasi:") => Ok(()),

            ("cli/environment", "get-environment") => self.constant(Vec::<(String, String)>::new),
            ("cli/environment", "get-arguments") => self.constant(Vec::<String>::new),
            ("cli/environment", "initial-cwd") => self.constant(|| None::<String>),
            ("filesystem/preopens", "get-directories") => {
                self.constant(Vec::<(Handle, String)>::new)
            }
            ("cli/stdin" | "cli/stdout" | "cli/stderr", _) => self.constant(handle),
            ("cli/terminal-stdin" | "cli/terminal-stdout" | "cli/terminal-stderr", _) => {
                self.constant(|| None::<Handle>)
            }
            ("cli/exit", _) => {
                self.instance.func_new(self.name, |_, _, _, _| wasmtime::bail!("it called exit"))
            }

            ("clocks/wall-clock", "now") => self.answer(|environment, ()| environment.clock.wall()),
            ("clocks/wall-clock", "resolution") => {
                self.constant(|| Datetime { seconds: 0, nanoseconds: 1 })
            }
            ("clocks/monotonic-clock", "now") => {
                self.answer(|environment, ()| environment.clock.monotonic())
            }
            ("clocks/monotonic-clock", "resolution") => self.constant(|| 1_u64),
            ("clocks/monotonic-clock", "subscribe-instant") => self
                .answer(|environment, (when,)| Handle::new_own(environment.clock.timer_at(when))),
            ("clocks/monotonic-clock", "subscribe-duration") => {
                self.answer(|environment, (nanos,)| {
                    Handle::new_own(environment.clock.timer_after(nanos))
                })
            }

            ("random/random" | "random/insecure", "get-random-u64" | "get-insecure-random-u64") => {
                self.answer(|environment, ()| environment.next_random())
            }
            (
                "random/random" | "random/insecure",
                "get-random-bytes" | "get-insecure-random-bytes",
            ) => self.wrap(|store, (count,)| Ok((random_bytes(store, count)?,))),
            ("random/insecure-seed", _) => self
                .answer(|environment, ()| (environment.next_random(), environment.next_random())),

            ("io/poll", "pollable.ready") => {
                self.answer(|environment, (one,): (Handle,)| environment.clock.is_ready(one.rep()))
            }
            ("io/poll", "pollable.block") => self.wrap(|store, (one,): (Handle,)| {
                store.data_mut().environment.clock.wait_for_any(&[one.rep()]);
                Ok(())
            }),
            ("io/poll", "poll") => self.wrap(|store, (all,): (Vec<Handle>,)| {
                charge(store, all.len() * 64)?;
                let ids: Vec<_> = all.iter().map(Handle::rep).collect();
                Ok((store.data_mut().environment.clock.wait_for_any(&ids),))
            }),
            ("io/streams", "input-stream.subscribe" | "output-stream.subscribe") => {
                self.answer(|_, _: (Handle,)| handle())
            }
            ("io/streams", "input-stream.read" | "input-stream.blocking-read") => {
                self.answer(|_, _: (Handle, u64)| Streamed::<Vec<u8>>::Err(StreamError::Closed))
            }
            ("io/streams", "input-stream.skip" | "input-stream.blocking-skip") => {
                self.answer(|_, _: (Handle, u64)| Streamed::<u64>::Err(StreamError::Closed))
            }
            ("io/streams", "output-stream.splice" | "output-stream.blocking-splice") => {
                self.answer(|_, _: (Handle, Handle, u64)| Streamed::<u64>::Err(StreamError::Closed))
            }
            ("io/streams", "output-stream.check-write") => {
                self.answer(|_, _: (Handle,)| Streamed::Ok(MAX_WRITE_BYTES))
            }
            ("io/streams", "output-stream.flush" | "output-stream.blocking-flush") => {
                self.answer(|_, _: (Handle,)| Streamed::Ok(()))
            }
            ("io/streams", "output-stream.write" | "output-stream.blocking-write-and-flush") => {
                self.wrap(|store, (_, bytes): (Handle, Vec<u8>)| {
                    Ok((Streamed::Ok(write_log(store, &bytes)?),))
                })
            }
            (
                "io/streams",
                "output-stream.write-zeroes" | "output-stream.blocking-write-zeroes-and-flush",
            ) => self.wrap(|store, (_, count): (Handle, u64)| {
                wasmtime::ensure!(count <= MAX_WRITE_BYTES, "it wrote {count} zeroes at once");
                Ok((Streamed::Ok(write_log(store, &vec![0; count as usize])?),))
            }),

            _ => {
                let called = printable(&format!("{interface}#{function}"), 160);
                let error = Error::new(
                    Code::FORBIDDEN_CALL,
                    format!("called `{called}`, which the sandbox forbids"),
                );
                self.instance.func_new(self.name, move |_, _, _, _| Err(error.clone().into()))
            }
        }
    }

    fn wrap<P, R>(
        self,
        body: impl Fn(&mut StoreContextMut<'_, Guest>, P) -> Result<R> + Send + Sync + 'static,
    ) -> Result<()>
    where
        P: ComponentNamedList + Lift + 'static,
        R: ComponentNamedList + Lower + 'static,
    {
        self.instance.func_wrap(self.name, move |mut store, params| {
            charge(&mut store, 0)?;
            body(&mut store, params)
        })
    }

    fn answer<P, R>(self, body: fn(&mut Environment, P) -> R) -> Result<()>
    where
        P: ComponentNamedList + Lift + 'static,
        R: Lower + 'static,
    {
        self.wrap(move |store, params| Ok((body(&mut store.data_mut().environment, params),)))
    }

    fn constant<R: Lower + 'static>(self, value: fn() -> R) -> Result<()> {
        self.wrap(move |_, ()| Ok((value(),)))
    }
}

fn write_log(store: &mut StoreContextMut<'_, Guest>, bytes: &[u8]) -> Result<()> {
    charge(store, bytes.len())?;
    store.data_mut().log.write(bytes);
    Ok(())
}

fn random_bytes(store: &mut StoreContextMut<'_, Guest>, count: u64) -> Result<Vec<u8>> {
    wasmtime::ensure!(count <= MAX_RANDOM_BYTES, "it asked for {count} random bytes at once");
    let mut bytes = vec![0; count as usize];
    charge(store, bytes.len())?;
    for chunk in bytes.chunks_mut(8) {
        let word = store.data_mut().environment.next_random().to_le_bytes();
        chunk.copy_from_slice(&word[..chunk.len()]);
    }
    Ok(bytes)
}
