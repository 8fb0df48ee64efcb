package redact

// The path segments that are safe to show, without any ".json". Each is listed for
// one vendor but shown for all. A missing word costs only detail: it is masked.
const (
	commonRoutes = `
		1.0 2.0 UK-Sanctions-List.xml about access access_token access_tokens actions activities address addresses all
		annotations answers app applications articles artifacts assets assignees assistants attempts attributes audit
		auth.test authenticate availability avatar backups basket batches beta blobs blocks boards bookings branches
		buckets builds bulk calendar calendars callback calls campaigns cart carts catalog categories certificates
		changes channels chat.delete chat.postEphemeral chat.postMessage chat.update check check-runs check-suites
		checks children clients clusters collaborators collections comments commits companies compare complete config
		configs connect connections contents conversations conversations.history conversations.info conversations.list
		conversations.replies count_tokens countries create currencies current customer dashboards data databases
		definitions deliveries deployments describe details devices directory discussions dispatches docs document
		documents download downloads drafts edit edits email employees entities entries environments event execute
		export exports feed feeds fields file fine_tuning folders followers following forks forms functions geocode
		get getMe getUpdates gists git graphql group health healthz history hook hooks image import imports incidents
		index indexes info ingest insights installation installations instances integrations inventory invitations
		invoice issues item items job jobs labels languages latest leads links list lists live login logout logs
		lookup mail me media merge message metadata metrics milestones moderations namespaces nodes notes
		notifications notify oauth2 objects offers operations options order organizations orgs packages page pages
		payment payments people permissions pipelines places pods policies posts predict predictions preferences price
		product profile profiles projects properties public pulls push queries queue queues quota rate_limit rates
		reactions read ready realtime records ref refs regions register releases replies report reports repos
		repositories reservations resources rest results retry revoke roles routes rpc rules run runs scan schedules
		schema schemas scrape sendDocument sendMessage sendPhoto service services session shipments sites sms
		snapshots start state statistics stats statuses stop storage stores stream streams summary sync tables tags
		tasks teams tenants threads tickets topic traces track tracking translate translations trees trigger types
		update updates upload uploads usage userinfo users users.info users.list v0 v1.0 v10 v1alpha v1alpha1 v1beta
		v1beta1 v1beta2 v2.0 v2beta v4 v5 v6 v7 v8 v9 values variables vector_stores version views watch weather
		webhook workflows write`

	openRouterRoutes = `
		activity add alpha analytics api app-rankings assignments audio auth benchmarks budgets byok chat
		classifications code completions containers content copy count credits datasets decisions destinations
		embeddings endpoints feedback files generation group-mappings groups guardrails images interns jwks key keys
		members messages meta model models oauth observability organization presets promote providers provision query
		rankings-daily remove rerank responses scim secrets session-cost speech suspend sync-jobs systemone task token
		transcriptions user v1 vault versions videos workspaces zdr`

	resendRoutes = `
		api-keys attachments audiences batch broadcasts cancel contact-properties contacts domains duplicate emails
		publish receiving segments send templates topics verify webhooks`

	stripeRoutes = `
		accept account account_links account_sessions account_tokens accounts activate active_entitlements add_lines
		advance alerts amount_details_line_items apple_pay application_fees apply_customer_balance approve apps
		archive associations attach attach_payment authorizations balance balance_settings balance_transactions
		billing billing_portal calculations cancel cancel_action capabilities capture cardholders cards cash_balance
		cash_balance_transactions charges checkout climate close collect_inputs collect_payment_method
		computed_upfront_line_items configurations confirm confirm_payment_intent confirmation_tokens
		connection_tokens core country_specs coupons create_force_capture create_from_calculation create_preview
		create_reversal create_unlinked_refund credit_balance_summary credit_balance_transactions credit_grants
		credit_notes credit_reversals customer_sessions customers deactivate deauthorize debit_reversals decline
		delete deliver detach disable disconnect discount disputes domains early_fraud_warnings enable entitlements
		ephemeral_keys event_destinations event_summaries events expire external_accounts fail features file_links
		files finalize finalize_amount financial_accounts financial_connections find forwarding fraud_challenges
		fund_cash_balance funding_instructions identity inbound_transfers increment increment_authorization
		invoice_payments invoice_rendering_templates invoiceitems invoices issuing line_items lines locations
		login_links mandates mark_uncollectible meter_event_adjustments meter_event_session meter_event_stream
		meter_events meters migrate oauth onboarding_links orders outbound_payments outbound_transfers owners pay
		payment_attempt_records payment_evaluations payment_intents payment_links payment_method_configurations
		payment_method_domains payment_methods payment_records payouts pdf person_tokens personalization_designs
		persons physical_bundles ping plans post present_payment_method preview prices process_payment_intent
		process_setup_intent products promotion_codes quotes radar reactivate readers received_credits received_debits
		redact refresh refund refund_payment refunds registrations reject release remove_lines report_payment
		report_payment_attempt report_payment_attempt_canceled report_payment_attempt_failed
		report_payment_attempt_guaranteed report_payment_attempt_informational report_refund report_runs report_types
		reporting requests respond resume return reversals reverse reviews scheduled_query_runs search secrets send
		sessions set_reader_display settings setup_attempts setup_intents ship shipping shipping_rates sigma
		source_transactions sources submit subscribe subscription_items subscription_schedules subscriptions succeed
		succeed_input_collection suppliers tax tax_codes tax_ids tax_rates terminal test_clocks test_helpers
		timeout_input_collection token tokens topups transaction_entries transactions transfers treasury unarchive
		unsubscribe update_lines v1 v2 validate value_list_items value_lists verification_reports
		verification_sessions verify verify_microdeposits void webhook_endpoints`

	twilioRoutes = `
		.well-known 2010-04-01 A2PBrandRegistrations A2PCampaignRegistrations AWS AccessTokens Account
		AccountDefaultConfiguration Accounts Actions Activities AddOnResults Addresses Alerts AllTime AlphaSenders
		Annotation Anonymize AnswerSets Applications ApprovalRequests ApproveChallenge Archive Archives Assessments
		Assets AssignedAddOns Attempts Auth AuthTokens AuthorizationDocuments AuthorizedConnectApps AvailableAddOns
		AvailablePhoneNumbers Balance BillingPeriods Bindings BrandRegistrations Bucket Buckets Builds Bulk
		BulkCountryUpdates Bundles ByocTrunks CallerIds Calls Categories Certificate Challenges
		ChannelEndpointAssignments ChannelSenders Channels Chunks Clones Commands CommentTags Comments Communications
		Compliance ComplianceInquiries CompositionHooks CompositionSettings Compositions Conferences Config
		Configuration Configurations ConnectApps ConnectionPolicies Consents Contacts Content ContentAndApprovals
		Context ControlPlane ConversationSummaries ConversationWithParticipants Conversations Copies Countries
		CredentialListMappings CredentialLists Credentials CumulativeStatistics Custom CustomerProfiles Customers
		Daily Data DataMappings DataSessions Days Deactivations Default DependentHostedNumberOrders
		DependentPhoneNumbers Deployments DestinationAlphaSenders DialingPermissions Documents Domain DomainConfig
		Domains ESimProfiles Eligibility EmbeddedSessions Encrypted EndUserTypes EndUsers Engagements Entities
		EntityAssignments Environments Evaluations Events Executions Exports Extensions Factors Feedback Fields Fleets
		FlexFlows Flows Forms Functions GB GeoPermissions HighRiskSpecialPrefixes HostedNumber HostedNumberOrders
		HostedNumbers Identifiers IdentityResolutionSettings Imports Inbound IncomingPhoneNumbers Indicators
		Initialize Insights InsightsDomains InstalledAddOns Instances Interactions Invites IpAccessControlListMappings
		IpAccessControlLists IpAddresses IpCommands IpRecords ItemAssignments Items Jobs Keys Knowledge KnowledgeBases
		LastMonth LegacyContent LinkShortening Listing Listings Lists Local Logs Lookup MachineToMachine Maps Media
		Members MessageInteractions Messages Messaging MessagingConfigurations MessagingService MessagingServices
		Metadata Metrics Mobile Monthly National NetworkAccessProfiles Networks Notifications Numbers OAuthApps
		Observations Operations OperatorResults OperatorTypes Operators Orders Organizations OriginationUrls Outbound
		OutgoingCallerIds Overrides ParticipantConversations Participants Passkeys Payloads Payments Permissions
		PhoneNumber PhoneNumbers PluginService Plugins Policies PortIn PortInRequests Portability Porting PreBuilt
		PreregisteredUsa2p Profiles Promote ProvisionalCopy PublicKeys PublishedTracks QualityManagement Query
		Questionnaires Questions Queues RateLimits RatePlans RealTimeStatistics Recall Receipts Recording
		RecordingRules RecordingSettings Recordings Records ReferralConversion Registration Registrations Regulations
		RegulatoryCompliance Releases ReplaceItems Reports RequestManagedCert Reservations Revisions RoleAssignments
		Roles Rooms RuleExecutions SIP SMS SafeList Schemas Search Secondary Segments SenderIdRegistrations Senders
		Sentences Services Session Sessions Settings SettingsUpdates SharedCost ShortCodes SigningKeys SigningRequest
		Sims Sinks SipDomains Siprec SmsCommands SmsOtp SmsVerificationChecks SmsVerifications SourceIpMappings
		Statistics Status Steps Stores Streams SubscribeRules SubscribedEvents SubscribedTracks Subscriptions
		Summaries Summary SupportingDocumentTypes SupportingDocuments Targets TaskChannels TaskQueues Tasks Templates
		Test TestUsers ThisMonth Today Tokens TollFree Tollfree TraitGroups Traits Transcription Transcriptions
		Transcripts Transfers Triggers Trunking Trunks TrustProducts Types Typing Usa2p Usage UsageRecords Usecases
		UserDefinedMessageSubscriptions UserDefinedMessages UserRoles Users Validate ValidateDns Variables
		VerificationCheck Verifications VerifyFactor Versions Vettings Video Voice VoiceVerificationChecks
		VoiceVerifications Voip WebChannels WebChats Webhook Webhooks Workers Workflows Workspaces Yearly Yesterday
		a2p account authorize batch oauth-authorization-server provision query scim status token v1 v2 v3 whatsapp`
)
