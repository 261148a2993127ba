//! Monitoring systems keep a series for each metric of a GPU. Here they wait, until those of one GPU and time can be joined.

mod identity;
mod joined;
mod scrape;
mod store;

pub(crate) use identity::{EXPORTERS, Labels, Misfit, Point, Quantity, Series};
pub(crate) use joined::{Joined, Member, Origin};
pub(crate) use scrape::{Scrape, Scrapes};
pub(crate) use store::{Sample, Store, Stored};
