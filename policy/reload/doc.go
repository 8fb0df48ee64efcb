// Package reload sets the policies of guards from a YAML file, once with [Apply]
// or for as long as the program runs with [Watch].
//
//	twilio:
//	  timeout:
//	    total: 10s
//	  breaker:
//	    failure_rate: 0.3
//	  schedule:
//	    - {from: "22:00", to: "06:00", zone: Europe/London, breaker: {min_calls: 3}}
//
// Each entry is for the guards of that name, in any letter case. Its keys are the
// fields of [policy.Policy] in snake_case. An entry overlays the policy that the
// guard was built with, so what the file leaves out returns to that policy, and
// the sections of a period overlay the entry's. A section or the schedule can be
// set to off. A file that changes nothing is written {}.
//
// An entry's force_open, which is true or a list of circuits, refuses their calls for
// as long as the file says so.
//
// A [Watcher] can lay the file over base files, or share it with other programs.
//
// A file with any mistake changes no guard.
package reload
