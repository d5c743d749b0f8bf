// The bodies of the HTTP API, as the Go package protocol/api defines them.
// Go writes an empty list or map as null, unless it leaves the field out.

/**
 * @typedef {object} Overview
 * @property {string} time
 * @property {string} started_at
 * @property {boolean} frozen
 * @property {boolean} paused
 * @property {string} [store_error]
 * @property {string} [report_error]
 * @property {boolean} frontend_down
 * @property {number} queued
 * @property {number} queued_bytes
 * @property {number} running
 * @property {number} oldest_seconds
 * @property {Record<string, number> | null} workers
 * @property {number} reports
 * @property {number} parked
 * @property {number} reservations
 * @property {Totals} totals
 */

/**
 * @typedef {Record<"accepted" | "rejected" | "started" | "succeeded" | "failed" | "cancelled" | "retries" |
 *   "waited_seconds", number>} Totals
 */

/** @typedef {Record<"accepted" | "started" | "succeeded" | "failed" | "cancelled" | "waited_seconds", number>} Flow */
/** @typedef {{time: string, flow: Flow, queued: number, running: number, oldest_seconds: number}} TrendPoint */
/** @typedef {{period: string, since: string, total: Flow, points: TrendPoint[], forgotten?: string}} Trend */

/**
 * @typedef {object} Class
 * @property {string} class
 * @property {number} queued
 * @property {number} running
 * @property {number} workers
 * @property {number} available
 * @property {number} [typical_seconds]
 */

/**
 * @typedef {object} Tenant
 * @property {string} name
 * @property {number} weight
 * @property {number} queued
 * @property {number} running
 * @property {number} [max_queued]
 * @property {number} [max_running]
 * @property {number} used_seconds
 */

/** @typedef {{time: string, by: string, action: string, priority?: number}} Change */

/**
 * @typedef {object} Job
 * @property {string} id
 * @property {string} state
 * @property {string} class
 * @property {string} tenant
 * @property {number} priority
 * @property {string} [batch]
 * @property {string} [worker]
 * @property {string} [message]
 * @property {string} submitted_at
 * @property {string} [finished_at]
 * @property {Attempt[] | null} attempts
 * @property {Waiting} [waiting]
 * @property {string[]} [headers]
 * @property {string[]} [payload]
 * @property {string} [result]
 * @property {boolean} [result_cut]
 * @property {string} [result_gone]
 * @property {{name: string, sha256: string}[]} [files]
 * @property {{sha256: string, size: number}} [output]
 * @property {string[]} [holders]
 * @property {Step[]} [progress]
 * @property {Link[]} [after]
 * @property {Link[]} [dependants]
 * @property {string} [parent]
 * @property {Link[]} [awaits]
 * @property {{state: string, message?: string, submitted_at: string, finished_at: string, changes?: Change[]}[]} [earlier]
 * @property {boolean} [earlier_cut]
 * @property {Change[]} [changes]
 * @property {boolean} [changes_cut]
 * @property {boolean} [unclaimed]
 * @property {string} [history_error]
 */

/**
 * @typedef {object} Attempt
 * @property {string} worker
 * @property {string} started_at
 * @property {string} [ended_at]
 * @property {string} status
 * @property {boolean} counted
 * @property {string} [message]
 * @property {Record<string, string[]>} [units]
 * @property {number} number
 * @property {string} [address]
 * @property {number} [exit_code]
 * @property {number} [signal]
 * @property {number} [cpu_seconds]
 * @property {number} [peak_memory]
 * @property {string} [limit]
 */

/** @typedef {{reason: string, position?: number, estimated_start: string | null, no_estimate?: string, workers?: Record<string, number>}} Waiting */
/** @typedef {{time: string, step: string[] | null}} Step */
/** @typedef {{id: string, state: string}} Link */

/**
 * @typedef {object} Filter
 * @property {string} [state]
 * @property {string} [id]
 * @property {string} [tenant]
 * @property {string} [class]
 * @property {string} [worker]
 * @property {string[]} [headers]
 * @property {number} [exit_code]
 * @property {number} [signal]
 * @property {string} [ended_by]
 * @property {string} [batch]
 * @property {string} [since]
 * @property {string} [until]
 */

/**
 * @typedef {object} Worker
 * @property {string} name
 * @property {string} state
 * @property {string} [reason]
 * @property {boolean} [drained]
 * @property {string} [protocol]
 * @property {string} hwgroup
 * @property {string[] | null} headers
 * @property {number} slots
 * @property {string[] | null} running
 * @property {number} [load]
 * @property {string} [joined_at]
 * @property {string} [seen_at]
 * @property {string} [departed_at]
 * @property {string} [until]
 * @property {Record<string, string>} [resources]
 * @property {Record<string, string>} [used]
 * @property {string[]} [reservations]
 * @property {string} [address]
 * @property {string[]} [features]
 * @property {number} [sole_outputs]
 * @property {string} [no_handover]
 * @property {boolean} [safe_to_stop]
 * @property {number} [failures]
 * @property {{job: string, status: string, ended_at: string}[]} [overruns]
 * @property {{since: string, failures: number, error: string, jobs: string[]}} [quarantine]
 */

/**
 * @typedef {object} Reservation
 * @property {string} name
 * @property {string} worker
 * @property {string} [token]
 * @property {Record<string, string>} [needs]
 * @property {string} ttl
 * @property {string} expires_at
 * @property {number} jobs
 */

/**
 * @typedef {object} Report
 * @property {string} id
 * @property {string} [job]
 * @property {string} status
 * @property {string} [message]
 * @property {string} created_at
 * @property {boolean} parked
 * @property {string} [callback]
 * @property {number} [tries]
 * @property {string} [error]
 * @property {string} [reason]
 */

/** @typedef {{count: number, skipped?: number, reason?: string, also_failed?: number, also_cancelled?: number}} Tally */

export {};
