# Model-labelled requests for measuring the skill shortlist. The catalogue is the built-in skills plus `skills`.
# Each request is filed under the skill that should be shortlisted for it, or under `none`.
# Tune on `tuning` only: `held_out` was written before the shortlist and is there to be measured.
skills:
  pdf: Extract text and tables from PDF files, fill in forms, and merge, split or watermark documents. Use whenever a .pdf file is read or produced.
  spreadsheets: Create and edit Excel workbooks (.xlsx) and CSV files with formulas, formatting, pivot tables and charts.
  slide-decks: Build PowerPoint presentations (.pptx) from an outline, with layouts, speaker notes and themes. Use for slides or a pitch deck.
  browser-testing: Drive a local web app with Playwright to click through flows, take screenshots and read console logs. Use for end-to-end checks of a frontend.
  docker-images: Write small, secure Dockerfiles and compose files. Use for containers, multi-stage builds and layer caching.
  kubernetes: Deploy and troubleshoot workloads with kubectl and Helm charts, including pods, ingress, rollouts and autoscaling.
  terraform: Write and refactor Terraform modules, read plans and repair state for cloud infrastructure on AWS, GCP or Azure.
  db-migrations: Change a database schema safely with Alembic, Django or Prisma migrations. Covers new columns, backfills and rollbacks without downtime.
  sql-tuning: Speed up slow Postgres and MySQL queries by reading EXPLAIN output and choosing indexes.
  fix-ci: Inspect failing GitHub Actions checks on a pull request, fetch the logs and repair the workflow or the code.
  release-notes: Draft a changelog and release notes from merged work, bump the version and tag the release.
  security-audit: Look for vulnerabilities such as injection, XSS, broken authentication and leaked secrets, following the OWASP lists.
  accessibility: Check web pages against WCAG for contrast, keyboard navigation, ARIA roles and screen reader support.
  frontend-design: Design distinctive, polished user interfaces such as landing pages, dashboards and React components, with good typography, colour and CSS layout.
  i18n: Extract strings for translation, add locales, and handle plurals and right-to-left languages.
  openapi: Design REST endpoints and keep the OpenAPI (Swagger) specification and generated clients in step.
  profiling: Find CPU and memory hot spots in Python or Node programs with profilers and flame graphs. Use when a program is slow or leaks.
  mcp-builder: Build Model Context Protocol servers that give a language model tools for an outside service.
  stripe-billing: Integrate Stripe payments, including checkout, subscriptions, invoices, refunds and webhooks.
  diagrams: Draw architecture, sequence and entity diagrams and flowcharts in Mermaid or Graphviz.
  dependency-upgrades: Upgrade outdated npm, pip or cargo packages one at a time, reading breaking changes and refreshing the lockfile.
  incident-reports: Write a blameless postmortem after an outage, with timeline, impact and follow-up actions.

tuning:
  code-reviewer: [review my changes, can you look over this PR before I merge it, "any problems in this diff?"]
  test-writer: [write tests for the parser, add a unit test for the empty cart case, coverage of billing.py is too low]
  debugger: [debug why the worker hangs, the app crashes on startup with a KeyError, this test is flaky]
  commit-writer: [commit this, split these changes into separate commits]
  skill-writer: [make a skill for our deploy process]
  file-editor: [rename getUser to fetchUser across the whole repo, split this huge module into three files]
  pdf: [pull the totals out of invoice.pdf]
  spreadsheets: [export the results to Excel]
  slide-decks: [I need ten slides about the roadmap]
  docker-images: [containerize this service, why is my Dockerfile so slow to build]
  kubernetes: [the pod keeps restarting]
  db-migrations: [add a nullable email column to the users table]
  sql-tuning: [this query takes 40 seconds]
  fix-ci: [CI is red on my branch]
  security-audit: ["is this login form vulnerable?"]
  i18n: [translate the UI into German]
  stripe-billing: [let customers cancel their subscription]
  diagrams: [draw how the services talk to each other]
  none:
    - go on
    - hi
    - what does this function return?
    - thanks, that works
    - run the tests
    - fix the typo in the README
    - add a --verbose flag
    - where is the config loaded?
    - change the timeout to 30 seconds
    - explain this code
    - read a.py and tell me what it does
    - the cart total is wrong with coupons
    - use a dict here instead of a list
    - make the button blue
    - what version of python does this need?
    - delete the unused import
    - edit notes.txt and replace foo with bar
    - create a file called hello.py that prints hello
    - show me the user model
    - why did you choose that approach?
    - add a docstring to the parse method
    - return early if the page is empty
    - check the logs folder and list what is there
    - write a function that merges two sorted lists

held_out:
  code-reviewer:
    - please do a code review of the last commit
    - review src/auth.py for mistakes
    - critique this patch
    - is this branch ready to merge?
    - give me a second opinion on what I just wrote
  test-writer:
    - write unit tests for utils/date.ts
    - we have no tests for the retry logic, add some
    - cover the edge cases of slugify with pytest
    - I want a regression test for that bug
    - make sure this can never break again without us noticing
  debugger:
    - "I get this traceback when I save: AttributeError: 'NoneType' object has no attribute 'id'"
    - help me debug the websocket disconnects
    - it worked last week and now it segfaults
    - find the root cause of the duplicate emails
    - test_login fails about one time in five
  commit-writer:
    - commit what we have so far
    - write a good commit message for the staged changes
    - check this in to git
  skill-writer:
    - turn what we just did into a reusable skill
    - my SKILL.md never gets picked, improve its description
  file-editor:
    - replace every use of the old logger throughout the codebase
    - rename the Account class everywhere
    - move these helpers out of the 4000 line file
  pdf: [merge these three PDFs into one, fill out the tax form in w9.pdf, get the text out of this scanned contract]
  spreadsheets: [make an xlsx with a sheet per region, add a sum formula to the budget workbook, build a pivot of sales by month]
  slide-decks: [turn this outline into a presentation, update the pitch deck with Q3 numbers]
  browser-testing: [open the app in a browser and check that signup works, take a screenshot of the settings page, write an e2e test for checkout]
  docker-images: ["our docker image is 2 GB, shrink it", add redis to the compose file]
  kubernetes: [write a helm chart for the api, my k8s deployment is stuck in CrashLoopBackOff]
  terraform: [terraform plan wants to destroy the bucket, provision an S3 bucket and a queue on AWS]
  db-migrations: [generate a migration for the new orders table, drop the legacy column without downtime]
  sql-tuning: [which index would make this select faster, postgres is doing a seq scan on events]
  fix-ci: [the GitHub Actions build is failing, why did the checks fail on my pull request]
  release-notes: [prepare the changelog for 2.4, cut a new release]
  security-audit: [check the upload handler for security holes, "could this be hit by SQL injection?"]
  accessibility: [make the modal usable with a screen reader, do an a11y pass on the nav bar]
  frontend-design: [build a landing page for the product, "the dashboard looks ugly, make it nicer"]
  i18n: [add a French locale, we need to support Arabic]
  openapi: [update the swagger spec for the new route, design a REST API for bookings]
  profiling: [the importer uses 8 GB of memory, profile the startup and tell me what is slow]
  mcp-builder: [write an MCP server for our ticket system]
  stripe-billing: [handle the Stripe webhook for failed payments, let people pay by card]
  diagrams: [make a sequence diagram of the login flow, give me a flowchart of this state machine]
  dependency-upgrades: [upgrade to React 19, "which of our packages are outdated?"]
  incident-reports: [write up yesterday's outage, draft the postmortem]
  none:
    - ok
    - yes please
    - continue
    - no, the other one
    - good morning
    - try again
    - undo that
    - what can you do?
    - summarise what you did
    - what is this project about?
    - how many lines are in main.py?
    - list the files in src
    - who calls process_order?
    - what is the difference between a tuple and a list?
    - explain how the cache works
    - is this thread safe?
    - what does the regex on line 40 match?
    - which port does the server listen on?
    - add type hints to this function
    - make the error message friendlier
    - sort the results by date
    - increase the retry limit to five
    - remove the print statements
    - put the constants at the top of the file
    - implement the TODO in queue.go
    - add a method that returns the full name
    - convert this loop to a comprehension
    - handle the case where the input is null
    - the total is off by one, fix it
    - run the linter
    - run the test suite and tell me if it passes
    - start the dev server
    - install the requirements
    - what branch am I on?
    - update the copyright year
    - add a comment explaining the magic number
    - log the request id too
    - use pathlib instead of os.path
    - write a script that counts words in a text file
    - make the timeout configurable through an environment variable
    - add pagination to the list command
    - skip blank lines when parsing
    - keep it shorter
    - that is not what I asked for
    - can you simplify this condition?
    - store the token in the session instead of a cookie
    - the header should say Welcome back
    - give the player three lives at the start of each level
    - compute the median as well as the mean
    - I changed my mind, keep the old behaviour but print a warning when the option is missing and the user has not set a default
