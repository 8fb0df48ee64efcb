// Package dashboard serves a live page of guards and their circuits: which dependency is
// failing, and what is being done about it.
//
//	admin.Handle("/debug/holdfast", dashboard.Handler([]*policy.Guard{t.Guard()}))
//
// The page is read-only unless [WithControls] is given. It has no login of its own, and shows
// the names of guards, the keys of circuits and masked routes, so mount it where only operators
// can reach it.
package dashboard
