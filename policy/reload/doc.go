// Package reload sets the policies of guards from a YAML file, once with [Apply] or for as long
// as the program runs with [Watch].
//
//	twilio:
//	  timeout:
//	    total: 10s
//	  breaker:
//	    failure_rate: 0.3
//	  schedule:
//	    - {days: mon-fri, from: "22:00", to: "06:00", zone: Europe/London, breaker: {min_calls: 3}}
//
// Each entry is for the guards of that name, in any letter case. It overlays the policy that
// the guard was built with, so what the file leaves out returns to that policy. A file that
// changes nothing is written {}.
//
// The entry all_guards is for every guard, and lies under each one's own entry in the same file.
// It leaves alone a breaker that is off, unless it gives it a failure_rate or consecutive.
//
// With [Watcher.Mux], an entry that is named after a host and has a preset gives that host a guard
// of its own. The preset is the name of one of the Mux's guards, such as default or openai. The
// host gets that guard's rules and policy as the program built them, under its own entry. It
// keeps the options that it had, and takes none from the preset. A file can have 500 hosts.
//
//	all_guards: {observe: true}
//	reports.internal: {preset: default, timeout: {total: 5m}}
//
// # Format
//
// The keys are the fields of [policy.Policy] in snake_case, all but Name.
//
//   - A duration has a unit: 250ms, 1m30s, 2h. 0 means what zero means in Go.
//   - "off" turns off a section, waits or the schedule. An empty heading overrides nothing.
//   - A list replaces the preset's list. waits does not change attempts, so set both.
//   - days is a range such as fri-mon, or a list such as [sat, sun].
//   - The sections of a period or a route overlay the entry's, field by field. In Go they
//     replace them whole.
//   - A schedule given in Go stays unless the entry has its own. Within its periods, its
//     sections win over the file's.
//   - Anchors, aliases and << work. Tags do not. Put an anchor on the first entry that uses it.
//   - The file is one document of at most 1 MiB, in UTF-8, or UTF-16 with a byte order mark.
//
// An entry's force_open refuses calls for as long as the file says so. It is true, or a list of
// circuit keys as Stats shows them, routes, hosts or URLs, in any letter case. A URL stops the
// requests for its path and those below it. It applies to each process that reads the file, and
// is never written to a store. Release and ForceClosed do not lift it, and the file does not
// lift a ForceOpen made by hand.
//
// # Mistakes
//
// A file with any mistake changes no guard. The error lists up to 20, each with its line. In
// case the path leads to a file of secrets, it quotes a value only under a known key, and a
// name only if that is a plain word of up to 24 characters.
//
// A period with no section is applied, but logs a warning, because its section may have been
// indented too little. If it is there only to hide later periods, give it "timeout: {}".
//
// # Watching
//
// New content is applied once two reads in a row agree. Guards are updated one after another,
// not at one instant. Give a guard to one [Watcher] only, or the second undoes the first. A
// Kubernetes ConfigMap works, unless it is mounted with subPath.
//
// Half a file can be valid YAML. So Apply and the start of Watch wait until a file that has
// just changed holds still for 100 ms. The watcher waits 30 intervals if a file that used to
// end with a line break now stops within a line. A writer that stalls for longer, or just after
// a line, looks finished. To be safe, write a new file and rename it over the old one.
package reload
