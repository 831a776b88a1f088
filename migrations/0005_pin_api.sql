ALTER TABLE `models` ADD `api` text;--> statement-breakpoint
ALTER TABLE `models` ADD `stream` integer;