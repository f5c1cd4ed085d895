use google_cloud_auth::credentials::{Builder, idtoken};
use serde_json::{Value, json};
use std::{env, error::Error, time::Duration};

type Report = Result<Value, Box<dyn Error>>;

async fn pause() -> Result<(), Box<dyn Error>> {
    tokio::time::sleep(Duration::from_secs(env::var("PAUSE")?.parse()?)).await;
    Ok(())
}

async fn google_cloud_auth() -> Report {
    let scoped = Builder::default().with_scopes([env::var("SCOPE")?]).build_access_token_credentials()?;
    let mut report = json!({
        "email": Builder::default().build_signer()?.client_email().await?,
        "scopedToken": scoped.access_token().await?.token,
    });
    let audience = env::var("AUDIENCE")?;
    if !audience.is_empty() {
        let token = idtoken::Builder::new(&audience).with_include_email().build()?.id_token().await?;
        let verifier = idtoken::verifier::Builder::new([audience])
            .with_jwks_url(env::var("OFFLINE_URL")? + "/oauth2/v3/certs")
            .build();
        report["verifiedEmail"] = verifier.verify(&token).await?["email"].clone();
    }
    let credentials = Builder::default().build_access_token_credentials()?;
    report["token"] = credentials.access_token().await?.token.into();
    pause().await?;
    report["laterToken"] = credentials.access_token().await?.token.into();
    Ok(report)
}

async fn gcp_auth() -> Report {
    let provider = gcp_auth::provider().await?;
    let token = provider.token(&[]).await?;
    pause().await?;
    Ok(json!({
        "project": *provider.project_id().await?,
        "token": token.as_str(),
        "laterToken": provider.token(&[]).await?.as_str(),
    }))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    rustls::crypto::ring::default_provider().install_default().expect("no provider yet");
    let report = match env::args().nth(1).as_deref() {
        Some("gcp_auth") => gcp_auth().await?,
        _ => google_cloud_auth().await?,
    };
    println!("{report}");
    Ok(())
}
