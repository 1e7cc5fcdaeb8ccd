//! A policy that is handed to a team.

mod chart;
mod commands;
mod manual;
mod modules;
mod narrowing;
mod neighbours;
mod reach;
mod shop;
