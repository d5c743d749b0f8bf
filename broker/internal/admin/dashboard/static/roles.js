// What the signed-in role is offered. The broker enforces the roles; this only keeps the page
// from offering what would be refused.

/** @typedef {{time: string, name?: string, role: string, tenant?: string}} Session */

/** A submitter may do all that these pages offer, and may open no other. */
const tenantPages = ["jobs", "job", "batches", "batch"];

/** @type {Session | undefined} */
let current;

/** @param {Session} session */
export function setSession(session) {
  current = session;
}

export const session = () => current;

export const isAdmin = () => current?.role === "admin";

export const mayChange = () => current?.role !== "viewer";

/** @param {string} page */
export const mayOpen = (page) => current?.role !== "submitter" || tenantPages.includes(page);

export const homePage = () => (mayOpen("overview") ? "overview" : "jobs");
