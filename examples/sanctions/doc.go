// Sanctions keeps a local copy of the UK Sanctions List up to date. Run it from cron:
//
//	SANCTIONS_WEBHOOK_URL=https://... sanctions -file /var/lib/sanctions/list.xml
//
// A failed update is tried again after 5 min, 15 min and 1 h. After that the job logs an error
// and posts {"text": "..."} to the webhook, if there is one. That post is retried, so an alert
// may arrive twice. The exit status is 0 if the list was updated or is unchanged, 1 if the job
// gave up or was stopped, and 2 for a wrong setting.
//
// The old file stays if the download is cut short, empty, not UTF-8 XML, over 512 MiB, has no
// Designation under its root, or has lost more than a tenth of its entries. The job's idea of
// the schema is second-hand.
//
// A good download is written to a temporary file, synced, and renamed over the old one, or over
// a symlink's target. On Unix it keeps the mode, owner and group where it may. If the group
// could no longer read the file, or the folder is missing or not writable, the job gives up and
// alerts at once.
//
// FILE.version holds the ETag and Last-Modified. If the local copy is missing, changed or from
// another URL, the whole list is downloaded. SIGTERM and SIGINT stop the job with no alert, and
// each run removes what a killed one left. The webhook's URL is never logged.
package main
