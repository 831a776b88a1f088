CREATE TABLE `pending_erasures` (
	`log_seq` integer PRIMARY KEY NOT NULL,
	`workspace_id` text NOT NULL,
	`log_id` text NOT NULL,
	`region` text NOT NULL,
	`refs` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `pending_erasures_log` ON `pending_erasures` (`workspace_id`,`log_id`);